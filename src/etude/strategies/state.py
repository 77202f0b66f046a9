"""What the advisor keeps between the turns of a conversation, and its account of a turn."""

from typing import Literal

from pydantic import BaseModel

from etude.episodes.episode import Frozen

FORMAT = 1
PART = "driver"

RulingOutcome = Literal[
    "active", "suspended", "lost", "dropped", "not triggered", "noticed", "preference", "note"
]


class Ruling(Frozen):
    """What became of one strategy in one turn."""

    name: str
    outcome: RulingOutcome
    reason: str


class Suspended(Frozen):
    name: str
    need: str
    """The condition or the variable that it waits for."""
    question: str
    """Empty when it is not being asked."""
    turns_waited: int


class ActiveGoal(Frozen):
    name: str
    since: str
    """The fingerprint of the message that raised it."""
    others: tuple[str, ...] = ()
    """The goals that are pursued with it."""
    turns: int = 0
    """Since it was last raised."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.others


class ConversationState(BaseModel):
    goal: ActiveGoal | None = None
    suspended: list[Suspended] = []
    decided: dict[str, bool] = {}
    """Conditions, by their text."""
    values: dict[str, str] = {}
    """Variables, by their name in braces."""
    noticed: int = 0


class StoredState(BaseModel):
    """A turn that is advised twice starts from the same state, so a retry is no answer."""

    format: int = FORMAT
    mark: str = ""
    was_followed: bool = False
    """Whether a turn was advised before this one."""
    before: ConversationState = ConversationState()
    after: ConversationState = ConversationState()
    message: str = ""
    rulings: list[Ruling] = []
