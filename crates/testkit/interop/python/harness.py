"""The table of scenarios, and the steps that they share."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import nats
from nats.aio.client import Callback, Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import NoRespondersError

PATIENCE = 10
"""The longest that a scenario waits for anything, in seconds."""

Run = Callable[[str], Coroutine[None, None, None]]


@dataclass(frozen=True)
class Scenario:
    run: Run
    config: str
    """What the server needs, on one line of nats-server's syntax."""


SCENARIOS: dict[str, Scenario] = {}


def scenario(name: str, config: str = "") -> Callable[[Run], Run]:
    """Adds the decorated function, which takes the server's URL, to the table."""

    def register(run: Run) -> Run:
        SCENARIOS[name] = Scenario(run, config)
        return run

    return register


def equal(got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"got {got!r:.300}, want {want!r:.300}")


@contextmanager
def raises(error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except error:
        return
    raise AssertionError(f"expected {error.__name__}")


async def connect(url: str, *, no_echo: bool = False, closed_cb: Callback | None = None) -> Client:
    """Does not reconnect, which would hide a connection that the server dropped."""
    return await nats.connect(
        url, allow_reconnect=False, connect_timeout=PATIENCE, no_echo=no_echo, closed_cb=closed_cb
    )


async def flush(*connections: Client) -> None:
    """With publishers before subscribers, all that was published has arrived afterwards."""
    for nc in connections:
        # The client's PING can overtake commands in its own buffer; the second one cannot.
        await nc.flush(PATIENCE)
        await nc.flush(PATIENCE)


async def arrived(sub: Subscription) -> list[bytes]:
    """Takes the payloads that `sub` is holding."""
    return [(await sub.next_msg(PATIENCE)).data for _ in range(sub.pending_msgs)]


async def publish_numbers(nc: Client, subject: str, count: int) -> list[bytes]:
    """Publishes 0, 1 and so on, and returns those payloads."""
    payloads = [b"%d" % number for number in range(count)]
    for payload in payloads:
        await nc.publish(subject, payload)
    return payloads


async def serve(nc: Client, subject: str, prefix: bytes) -> None:
    """Answers requests on `subject` with `prefix` and the request's payload."""

    async def answer(request: Msg) -> None:
        await request.respond(prefix + request.data)

    await nc.subscribe(subject, cb=answer)
    await flush(nc)


async def expect_no_responders(nc: Client, subject: str) -> None:
    with raises(NoRespondersError):
        await nc.request(subject, timeout=PATIENCE)
