"""Streams and consumers."""

from nats.errors import TimeoutError as NatsTimeoutError
from nats.js import JetStreamContext
from nats.js.api import RetentionPolicy
from nats.js.errors import BadRequestError, NoStreamResponseError, NotFoundError

from harness import PATIENCE, connect, equal, raises, scenario

JETSTREAM = "jetstream { store_dir: store }"


async def orders(
    url: str, count: int, retention: RetentionPolicy = RetentionPolicy.LIMITS
) -> JetStreamContext:
    """Creates the stream ORDERS, and stores 0, 1 and so on under orders.new."""
    js = (await connect(url)).jetstream(timeout=PATIENCE)
    await js.add_stream(name="ORDERS", subjects=["orders.*"], retention=retention)
    for number in range(count):
        equal((await js.publish("orders.new", b"%d" % number)).seq, number + 1)
    return js


@scenario("jetstream-manage", config=JETSTREAM)
async def manage(url: str) -> None:
    js = await orders(url, 5)
    equal(await js.find_stream_name_by_subject("orders.new"), "ORDERS")
    with raises(BadRequestError):
        await js.add_stream(name="ORDERS")
    config = (await js.stream_info("ORDERS")).config
    equal((await js.update_stream(config, max_msgs=3, allow_direct=True)).state.first_seq, 3)
    await js.delete_msg("ORDERS", 5)
    equal((await js.get_last_msg("ORDERS", "orders.new", direct=True)).data, b"3")
    await js.purge_stream("ORDERS", keep=1)
    with raises(NotFoundError):
        await js.get_msg("ORDERS", 3)
    equal((await js.account_info()).streams, 1)
    await js.delete_stream("ORDERS")
    with raises(NotFoundError):
        await js.stream_info("ORDERS")


@scenario("jetstream-publish", config=JETSTREAM)
async def publish(url: str) -> None:
    js = await orders(url, 1)
    for duplicate in (False, True):
        ack = await js.publish("orders.new", headers={"Nats-Msg-Id": "once"})
        equal((ack.seq, bool(ack.duplicate)), (2, duplicate))
    with raises(BadRequestError):
        await js.publish("orders.new", stream="OTHER")
    with raises(NoStreamResponseError):
        await js.publish("elsewhere")


@scenario("jetstream-pull", config=JETSTREAM)
async def pull(url: str) -> None:
    js = await orders(url, 3)
    sub = await js.pull_subscribe("orders.new", "C")
    first, *rest = await sub.fetch(3, PATIENCE)
    equal([message.data for message in rest], [b"1", b"2"])
    await first.nak()
    [again] = await sub.fetch(1, PATIENCE)
    equal((again.data, again.metadata.num_delivered), (b"0", 2))
    for message in (again, *rest):
        await message.ack_sync(PATIENCE)
    equal((await sub.consumer_info()).num_ack_pending, 0)
    with raises(NatsTimeoutError):
        await sub.fetch(2, 0.2)


@scenario("jetstream-work-queue", config=JETSTREAM)
async def work_queue(url: str) -> None:
    js = await orders(url, 100, RetentionPolicy.WORK_QUEUE)
    workers = [await js.pull_subscribe("orders.new", "C") for _ in range(2)]
    done: list[bytes] = []
    for worker in workers * 5:
        for message in await worker.fetch(10, PATIENCE):
            await message.ack_sync(PATIENCE)
            done.append(message.data)
    equal(done, [b"%d" % number for number in range(100)])
    equal((await js.stream_info("ORDERS")).state.messages, 0)


@scenario("jetstream-ordered", config=JETSTREAM)
async def ordered(url: str) -> None:
    js = await orders(url, 500)
    sub = await js.subscribe("orders.new", ordered_consumer=True)
    for number in range(500):
        equal((await sub.next_msg(PATIENCE)).data, b"%d" % number)


@scenario("jetstream-push", config=JETSTREAM)
async def push(url: str) -> None:
    js = await orders(url, 1)
    sub = await js.subscribe("orders.new", queue="workers")
    await js.publish("orders.new", b"live")
    for payload in (b"0", b"live"):
        message = await sub.next_msg(PATIENCE)
        equal((message.subject, message.data), ("orders.new", payload))
        await message.ack_sync(PATIENCE)
    equal((await sub.consumer_info()).num_ack_pending, 0)
