"""Why a skill hands back. Code branches on the cause, and the reason in words is for people."""

from enum import Enum, auto

from etude.dsl.functions import Unsure


class Cause(Enum):
    UNSURE = auto()
    """The examples do not say what to do here, or a program chose to hand back."""
    NO_PIPELINE = auto()
    """No active pipeline fits the request."""
    UNCLEAR_REQUEST = auto()
    """A pipeline fits, but the request is ambiguous, or may ask for something else."""
    TOOL_MISSING = auto()
    """The skill needs a tool, or another skill, that was not given."""
    WRITE_NOT_ALLOWED = auto()
    """`may_write` does not name a write that the skill would make."""
    PAST_A_LIMIT = auto()
    """A write is past a limit in `etude.toml`, or cannot be checked against one."""
    PAUSED = auto()
    """The library is paused."""
    BROKEN_SETTINGS = auto()
    """`etude.toml` has changed, and cannot be read."""
    AUDITED = auto()
    """The write is left to the model, to compare the two."""
    TAUGHT_OTHERWISE = auto()
    """A rule that a person taught speaks of the write, and only a model can follow it."""
    WRITE_REPEATED = auto()
    """The same write would be made twice."""
    UNEXPECTED_WRITE = auto()
    """Someone else made a write that is not the skill's next."""
    PRECONDITION_FAILED = auto()
    """A result, a request or a write is unlike the examples', or that cannot be checked."""
    TOOL_FAILED = auto()
    """A tool gave an error that the skill does not go on from."""
    OUTCOME_UNKNOWN = auto()
    """A call was made and has no result, so it may or may not have taken effect."""
    PROGRAM_FAILED = auto()
    """A program raised an error that it did not catch, or passed a limit."""


class CheckFailed(Unsure):
    """A doubt that has a more exact cause than `Cause.UNSURE`."""

    def __init__(self, reason: str, cause: Cause = Cause.PRECONDITION_FAILED) -> None:
        super().__init__(reason)
        self.cause = cause


def cause_of(doubt: Unsure) -> Cause:
    return doubt.cause if isinstance(doubt, CheckFailed) else Cause.UNSURE
