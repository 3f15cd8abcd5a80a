"""A connection's limits and its end."""

import asyncio

from nats.aio.msg import Msg
from nats.errors import MaxPayloadError

from harness import (
    PATIENCE,
    connect,
    equal,
    expect_no_responders,
    flush,
    publish_numbers,
    raises,
    scenario,
)


@scenario("max-payload", config="max_payload: 1024")
async def max_payload(url: str) -> None:
    nc = await connect(url)
    equal(nc.max_payload, 1024)
    sub = await nc.subscribe("blobs")
    with raises(MaxPayloadError):
        await nc.publish("blobs", bytes(1025))
    await nc.publish("blobs", bytes(1024))
    equal(len((await sub.next_msg(PATIENCE)).data), 1024)


@scenario("max-subscriptions", config="max_subscriptions: 1")
async def max_subscriptions(url: str) -> None:
    closed = asyncio.Event()

    async def on_closed() -> None:
        closed.set()

    nc = await connect(url, closed_cb=on_closed)
    await nc.subscribe("first")
    await nc.subscribe("second")
    # The server keeps the connection, but this client hangs up on the error.
    await asyncio.wait_for(closed.wait(), PATIENCE)
    equal("maximum subscriptions exceeded" in str(nc.last_error), True)


@scenario("drain")
async def drain(url: str) -> None:
    pub, nc = await connect(url), await connect(url)
    handled: list[bytes] = []

    async def handle(msg: Msg) -> None:
        handled.append(msg.data)

    await nc.subscribe("work", cb=handle)
    await flush(nc)
    sent = await publish_numbers(pub, "work", 1000)
    await flush(pub)
    await nc.drain()
    equal(handled, sent)
    await expect_no_responders(pub, "work")
