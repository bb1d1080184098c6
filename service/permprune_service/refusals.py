"""How the service says no. Every refusal has the body of a `Refusal`."""

from dataclasses import dataclass

from permprune._errors import Fault, Refusal
from permprune_service.settings import PREFIX, Limits

_LIMITS_ON_BULK = ("body_bytes", "file_bytes", "json_values")


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes


class RefusedError(Exception):
    def __init__(self, status: int, refusal: Refusal) -> None:
        super().__init__(status, refusal)  # so that it can be pickled
        self.status, self.refusal = status, refusal

    @property
    def reply(self) -> Reply:
        return Reply(self.status, self.refusal.model_dump_json().encode())


def refused(status: int, kind: str, message: str, *loc: str) -> RefusedError:
    """Returns the error for one fault, where `loc` is the path to the field."""
    return RefusedError(status, Refusal(detail=[Fault(loc=list(loc), msg=message, type=kind)]))


def check_limit(limits: Limits, name: str, found: int, *loc: str | int) -> None:
    """Refuses a count that is over its limit, and names the limit's setting."""
    if found <= (allowed := limits[name]):
        return
    message = (
        f"{found:,} is over the limit of {allowed:,} on {name.replace('_', ' ')}. "
        f"The service's setting is {PREFIX}MAX_{name.upper()}."
    )
    fault = Fault(
        loc=["body", *loc], msg=message, type="limit", limit=name, allowed=allowed, found=found
    )
    raise RefusedError(413 if name in _LIMITS_ON_BULK else 422, Refusal(detail=[fault]))


def queue_full(setting: str) -> RefusedError:
    return refused(429, "busy", f"The queue is full ({PREFIX}{setting}). Try again shortly.")


def no_worker() -> RefusedError:
    return refused(503, "restarting", "The worker has stopped, and another is starting. Try again.")


def out_of_memory() -> RefusedError:
    message = "There is not enough memory, even with the smallest tiles. Send fewer rows or trees."
    return refused(413, "memory", message, "body")
