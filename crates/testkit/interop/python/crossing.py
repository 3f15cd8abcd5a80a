"""Checks and changes the buckets of xtask/examples/crossing.rs, and writes the same for it."""

from nats.js.api import ObjectLink, ObjectMeta, ObjectMetaOptions
from nats.js.errors import KeyNotFoundError, ObjectNotFoundError
from nats.js.kv import KeyValue
from nats.js.object_store import ObjectStore

from harness import PATIENCE, connect, equal, raises

KEY = "a/b=c.d-e_f"
BINARY = b"\x00\xff\r\n"
REPORT = "q3/report ???>>>.bin"
CONTENT = bytes(number % 251 for number in range(300_000))
CHUNKS = ObjectMetaOptions(max_chunk_size=128 << 10)
META = ObjectMeta(REPORT, "Résumé ✓", {"X-Tag": ["a", "b"]}, CHUNKS)


async def cross(url: str) -> None:
    js = (await connect(url)).jetstream(timeout=PATIENCE)
    await check_values(await js.key_value("rust"))
    await check_objects(await js.object_store("rust"))
    await write_values(await js.create_key_value(bucket="client", history=5))
    await write_objects(await js.create_object_store("client"))


async def changes(kv: KeyValue, key: str) -> list[tuple[int | None, str | bytes | None]]:
    """Each revision, with its value or operation."""
    return [(entry.revision, entry.operation or entry.value) for entry in await kv.history(key)]


async def check_values(kv: KeyValue) -> None:
    equal((await kv.status()).history, 5)
    equal(await changes(kv, KEY), [(1, b"one"), (2, BINARY)])
    equal(await changes(kv, "deleted"), [(3, b"kept"), (4, "DEL")])
    equal(await changes(kv, "purged"), [(6, "PURGE")])
    equal(await changes(kv, "empty"), [(7, b"")])
    equal((await kv.get(KEY)).value, BINARY)
    # The client gives None for an empty value.
    equal((await kv.get("empty")).value or b"", b"")
    for key in ("deleted", "purged"):
        with raises(KeyNotFoundError):
            await kv.get(key)
    equal(await kv.keys(), [KEY, "empty"])
    await kv.update(KEY, b"three", last=2)


async def write_values(kv: KeyValue) -> None:
    await kv.update(KEY, BINARY, last=await kv.create(KEY, b"one"))
    await kv.put("deleted", b"kept")
    await kv.delete("deleted")
    await kv.put("purged", b"lost")
    await kv.purge("purged")
    await kv.put("empty", b"")


async def check_objects(store: ObjectStore) -> None:
    names = [info.name for info in await store.list(ignore_deletes=True)]
    equal(names, [REPORT, "empty", "latest"])
    with raises(ObjectNotFoundError):
        await store.get_info("deleted")

    report = await store.get(REPORT)
    equal((report.info.meta, report.info.size, report.info.chunks), (META, 300_000, 3))
    equal(report.data, CONTENT)
    equal((await store.get_info("latest")).options, ObjectMetaOptions(ObjectLink("rust", REPORT)))
    equal((await store.get("latest")).data, CONTENT)
    equal((await store.get("empty")).data, b"")
    await store.put(REPORT, b"short")


async def write_objects(store: ObjectStore) -> None:
    await store.put(REPORT, CONTENT, META)
    await store.put("empty", b"")
    # The client has no call that makes a link, but it stores the options that it is given.
    link = ObjectMetaOptions(ObjectLink("client", REPORT), CHUNKS.max_chunk_size)
    await store.put("latest", b"", ObjectMeta(options=link))
    await store.put("deleted", b"lost")
    await store.delete("deleted")
