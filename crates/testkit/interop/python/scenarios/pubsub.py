"""Publishing and subscribing."""

from harness import (
    PATIENCE,
    arrived,
    connect,
    equal,
    expect_no_responders,
    flush,
    publish_numbers,
    scenario,
)


@scenario("pub-sub-order")
async def pub_sub_order(url: str) -> None:
    pub, a, b = await connect(url), await connect(url), await connect(url)
    first, second = await a.subscribe("numbers"), await b.subscribe("numbers")
    await flush(a, b)
    sent = await publish_numbers(pub, "numbers", 10_000)
    await flush(pub, a, b)
    equal(await arrived(first), sent)
    equal(await arrived(second), sent)


@scenario("wildcards")
async def wildcards(url: str) -> None:
    nc = await connect(url)
    star, tail, middle = [await nc.subscribe(subject) for subject in ("a.*", "a.>", "*.b.*")]
    for subject in ("a", "a.b", "a.b.c", "x.b.c", "x.y"):
        await nc.publish(subject, subject.encode())
    await flush(nc)
    equal(await arrived(star), [b"a.b"])
    equal(await arrived(tail), [b"a.b", b"a.b.c"])
    equal(await arrived(middle), [b"a.b.c", b"x.b.c"])


@scenario("queue-groups")
async def queue_groups(url: str) -> None:
    pub, a, b = await connect(url), await connect(url), await connect(url)
    first, second = await a.subscribe("work", "workers"), await b.subscribe("work", "workers")
    audit = await b.subscribe("work", "audit")
    await flush(a, b)
    sent = await publish_numbers(pub, "work", 1000)
    await flush(pub, a, b)
    equal(await arrived(audit), sent)
    one, other = await arrived(first), await arrived(second)
    equal(sorted(one + other), sorted(sent))
    # A fair choice gives each 500, give or take 16.
    equal(min(len(one), len(other), 350), 350)


@scenario("headers")
async def headers(url: str) -> None:
    nc = await connect(url)
    sub = await nc.subscribe("traced")
    fields = {"Trace-Id": "abc", "lower": "two: 2"}
    for payload in (b"body", b""):
        await nc.publish("traced", payload, headers=fields)
        msg = await sub.next_msg(PATIENCE)
        equal((msg.headers, msg.data), (fields, payload))


# The client hides messages of a subscription that it has ended, so this scenario and the next ask
# the server: a request finds no responders.
@scenario("unsubscribe")
async def unsubscribe(url: str) -> None:
    nc = await connect(url)
    sub = await nc.subscribe("news")
    sent = await publish_numbers(nc, "news", 1)
    await flush(nc)
    equal(await arrived(sub), sent)
    await sub.unsubscribe()
    await expect_no_responders(nc, "news")


@scenario("auto-unsubscribe")
async def auto_unsubscribe(url: str) -> None:
    nc = await connect(url)
    sub = await nc.subscribe("news")
    await sub.unsubscribe(limit=3)
    sent = await publish_numbers(nc, "news", 3)
    await expect_no_responders(nc, "news")
    equal(await arrived(sub), sent)


@scenario("no-echo")
async def no_echo(url: str) -> None:
    quiet, other = await connect(url, no_echo=True), await connect(url)
    own, others = await quiet.subscribe("chat"), await other.subscribe("chat")
    await flush(quiet, other)
    await quiet.publish("chat", b"quiet")
    await flush(quiet)
    await other.publish("chat", b"other")
    await flush(other, quiet)
    equal(await arrived(own), [b"other"])
    equal(await arrived(others), [b"quiet", b"other"])


@scenario("large-payloads")
async def large_payloads(url: str) -> None:
    pub, nc = await connect(url), await connect(url)
    sub = await nc.subscribe("blobs")
    await flush(nc)
    pattern = bytes(i % 251 for i in range(2**20))
    sizes = (0, 1, 4095, 65536, 2**20, 7, 2**20 - 1)
    for size in sizes:
        await pub.publish("blobs", pattern[:size])
    for size in sizes:
        equal((await sub.next_msg(PATIENCE)).data, pattern[:size])
