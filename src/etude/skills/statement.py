"""What the agent's statement was like whenever a user's yes led to one kind of write."""

from collections.abc import Iterator

from pydantic import Field

from etude.dsl.functions import show
from etude.dsl.phrases import listed, spoken
from etude.dsl.terms import Scalar
from etude.episodes.episode import Frozen

MAX_NEEDS_SHOWN = 6


class Statement(Frozen):
    """Every part of a statement must be accounted for: by the call, or by these."""

    needs: tuple[tuple[str, ...], ...] = Field(min_length=1)
    """It has a word of each of these groups, which say what the action is."""
    wording: tuple[str, ...] = ()
    """The runs of three words that it may have, with each value's role in its place."""
    phrases: tuple[str, ...] = ()
    """Each reservation or stray number that they had, with the word after it: "cannot undone".
    Also how they marked amounts: "$#"."""
    forms: dict[str, tuple[str, ...]] = {}
    """How each argument that is cut out of it was written, as in `99:99`."""
    heard: tuple[str, ...] = ()
    """The words that many tasks' users had said before it."""
    quotes: tuple[str, ...] = ()
    """The fields of the call's records whose numbers and ids it may quote."""
    labels: dict[str, dict[str, tuple[str, ...]]] = {}
    """For an argument with few values, the words that went with each."""
    settles: tuple[str, ...] = ()
    """Those arguments that it must say, unless a call since the user last spoke shows them."""
    previews: dict[str, dict[str, Scalar]] = {}
    """By tool, the arguments that mark an earlier call as a preview, and not as the write."""


def doubts_about(statement: Statement) -> Iterator[str]:
    """Yield, in plain words, each case in which a statement or its reply is left to the model."""
    yield 'the reply has anything but words of assent and words of the statement, such as "but"'
    yield "the reply agrees to something of the statement's other than the action"
    yield "the reply repeats only some of the items, or a value that is not the call's"
    needs = [" or ".join(map(show, group)) for group in statement.needs]
    if len(needs) > MAX_NEEDS_SHOWN:
        needs[MAX_NEEDS_SHOWN:] = [f"{len(needs) - MAX_NEEDS_SHOWN} more usual words"]
    yield f"the statement lacks any of these: {'; '.join(needs)}"
    yield "the statement has words, or values, or an order of them, that the examples did not"
    yield "earlier, the user set a condition, or may have wished for what the statement leaves out"
    yield "the statement denies something, or offers a choice, in a way that theirs did not"
    yield "the statement asks what has happened"
    quoted = listed(["the call's arguments", *(f"its {spoken(f)}" for f in statement.quotes)])
    yield f"the statement names another record, or has a number other than {quoted}"
    for name in statement.labels:
        unsaid = "does not say it, or " if name in statement.settles else ""
        yield f"for `{name}`, the statement {unsaid}speaks of a value that is not the call's"
    previews = f", but for a preview by {listed(list(statement.previews))}"
    yield f"that record has been written to already{previews if statement.previews else ''}"
