"""Key-Value buckets and object stores."""

import random

from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError, ObjectNotFoundError
from nats.js.kv import KeyValue

from harness import PATIENCE, connect, equal, raises, scenario

JETSTREAM = "jetstream { store_dir: store }"


@scenario("kv-revisions", config=JETSTREAM)
async def revisions(url: str) -> None:
    js = (await connect(url)).jetstream(timeout=PATIENCE)
    kv = await js.create_key_value(bucket="B", history=2)
    equal(await kv.create("a", b"one"), 1)
    with raises(KeyWrongLastSequenceError):
        await kv.create("a", b"")
    equal(await kv.update("a", b"two", last=1), 2)
    with raises(KeyWrongLastSequenceError):
        await kv.update("a", b"", last=1)
    equal((await kv.get("a", revision=1)).value, b"one")

    await kv.put("b", b"other")
    await kv.delete("a")
    with raises(KeyNotFoundError):
        await kv.get("a")
    history = [(entry.revision, entry.operation) for entry in await kv.history("a")]
    equal(history, [(2, None), (4, "DEL")])
    equal(await kv.keys(), ["b"])
    await kv.purge("a")
    equal((await kv.status()).values, 2)


async def next_update(watcher: KeyValue.KeyWatcher) -> tuple[str, bytes | str | None] | None:
    """The key and its value or operation, or None at the end of the initial values."""
    entry = await watcher.updates(PATIENCE)  # type: ignore[no-untyped-call]
    return (entry.key, entry.operation or entry.value) if entry else None


@scenario("kv-watch", config=JETSTREAM)
async def watch(url: str) -> None:
    js = (await connect(url)).jetstream(timeout=PATIENCE)
    kv = await js.create_key_value(bucket="B", limit_marker_ttl=60)
    await kv.put("app.a", b"old")
    await kv.put("app.a", b"new")
    await kv.put("other", b"unseen")
    watcher = await kv.watch("app.*")
    equal(await next_update(watcher), ("app.a", b"new"))
    equal(await next_update(watcher), None)

    await kv.create("app.lease", b"held", msg_ttl=1)
    equal(await next_update(watcher), ("app.lease", b"held"))
    equal(await next_update(watcher), ("app.lease", "PURGE"))


@scenario("objects", config=JETSTREAM)
async def objects(url: str) -> None:
    js = (await connect(url)).jetstream(timeout=PATIENCE)
    store = await js.create_object_store("B")
    content = random.Random(1).randbytes(3_000_000)
    await store.put("report", content)
    equal((await store.get("report")).data, content)

    await store.put("report", b"short")
    equal((await store.get("report")).data, b"short")
    equal((await js.stream_info("OBJ_B")).state.messages, 2)
    await store.put("draft", b"unwanted")
    await store.delete("draft")
    with raises(ObjectNotFoundError):
        await store.get("draft")
    equal([info.name for info in await store.list(ignore_deletes=True)], ["report"])
    await store.seal()  # type: ignore[no-untyped-call]
    equal((await store.status()).sealed, True)
