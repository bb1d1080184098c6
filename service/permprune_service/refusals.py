"""Every way in which the service says no. They all have the body of a `Refusal`."""

from dataclasses import dataclass, field

from permprune._internal import Fault, Refusal
from permprune_service.settings import PREFIX


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    usage: dict[str, int] = field(default_factory=dict)  # for the metrics


class RefusedError(Exception):
    def __init__(self, status: int, refusal: Refusal) -> None:
        self.reply = Reply(status, refusal.model_dump_json().encode())


def refused(status: int, kind: str, message: str, *loc: str) -> RefusedError:
    return RefusedError(status, Refusal.saying(kind, message, *loc))


def check_limit(limits: dict[str, int], name: str, found: int, *loc: str | int) -> None:
    if found <= (allowed := limits[name]):
        return
    message = (
        f"{found:,} is over the limit of {allowed:,} on {name.replace('_', ' ')}. "
        f"The service's setting is {PREFIX}MAX_{name.upper()}."
    )
    fault = Fault(
        loc=["body", *loc], msg=message, type="limit", limit=name, allowed=allowed, found=found
    )
    raise RefusedError(
        413 if name in ("body_bytes", "file_bytes", "json_values") else 422, Refusal(detail=[fault])
    )


def unauthorized() -> RefusedError:
    message = f"Send the service's {PREFIX}API_KEY in the header `Authorization: Bearer KEY`."
    return refused(401, "unauthorized", message)


def queue_full(setting: str) -> RefusedError:
    return refused(429, "busy", f"The queue is full ({PREFIX}{setting}). Try again shortly.")


def no_worker() -> RefusedError:
    return refused(503, "restarting", "The worker has stopped, and another is starting. Try again.")


def too_late(seconds: float) -> RefusedError:
    message = f"The work was stopped at its deadline of {seconds:g} s ({PREFIX}DEADLINE_SECONDS)."
    return refused(504, "deadline", message)


def stalled(seconds: float) -> RefusedError:
    message = f"The body stopped arriving for {seconds:g} s ({PREFIX}IDLE_SECONDS)."
    return refused(408, "stalled", message, "body")


def slow_to_read(seconds: int) -> RefusedError:
    message = f"Reading the files took over {seconds} s. Use the command line for files this large."
    return refused(413, "slow_to_read", message, "body")


def out_of_memory() -> RefusedError:
    message = "There is not enough memory, even with the smallest tiles. Send fewer rows or trees."
    return refused(413, "memory", message, "body")


def unexpected_failure() -> RefusedError:
    return refused(500, "internal", "The service failed. Its log has the place, by request id.")
