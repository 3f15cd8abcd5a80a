"""Requests and their replies."""

import asyncio

from harness import PATIENCE, connect, equal, expect_no_responders, scenario, serve


@scenario("request-reply")
async def request_reply(url: str) -> None:
    await serve(await connect(url), "greet", b"hello ")
    nc = await connect(url)
    replies = await asyncio.gather(*(nc.request("greet", b"%d" % i, PATIENCE) for i in range(200)))
    equal([reply.data for reply in replies], [b"hello %d" % i for i in range(200)])


@scenario("scatter-gather")
async def scatter_gather(url: str) -> None:
    for name in (b"a", b"b", b"c"):
        await serve(await connect(url), "survey", name)
    nc = await connect(url)
    inbox = await nc.subscribe(nc.new_inbox())
    await nc.publish("survey", b"!", reply=inbox.subject)
    answers = [(await inbox.next_msg(PATIENCE)).data for _ in range(3)]
    equal(sorted(answers), [b"a!", b"b!", b"c!"])


@scenario("no-responders")
async def no_responders(url: str) -> None:
    nc = await connect(url)
    await expect_no_responders(nc, "greet")
    await serve(await connect(url), "greet", b"hello")
    equal((await nc.request("greet", timeout=PATIENCE)).data, b"hello")
