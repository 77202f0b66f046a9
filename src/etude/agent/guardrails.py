"""Checks before a write: that it is no repeat, is not forbidden, and has no made-up subject."""

from collections.abc import Container, Sequence

from etude.dsl.functions import Value, contains, meaning, show
from etude.episodes.episode import OWN_CALL_PREFIX, Call, Turn
from etude.runtime.checks import leaves
from etude.runtime.sandbox.programs import MAY_HAVE_WORKED
from etude.text.lexicon import names_an_identity
from etude.text.requests import forbidding
from etude.text.tokens import name_words
from etude.text.values import kinds_in
from etude.tools.policy import Policy


def repeated_by(call: Call, made: Sequence[Call], policy: Policy, loosely: bool) -> Call | None:
    """Return the earlier write that this one would repeat, if any.

    A model that takes over may word a repeat differently. So `loosely`, it is enough that the two
    are about the same thing, if the earlier was a pipeline's or its outcome is unknown.
    """
    own = _meanings(call)
    for earlier in made:
        if earlier.name != call.name or not policy.is_write(call.name):
            continue
        theirs = _meanings(earlier)
        if own == theirs and (loosely or call.key == earlier.key):
            return earlier
        is_unknown = earlier.result is None or (
            earlier.failed and MAY_HAVE_WORKED.search(earlier.result)
        )
        was_a_pipelines = earlier.id.startswith(OWN_CALL_PREFIX) and not earlier.failed
        subject = [pair for pair in theirs if _names_the_subject(*pair)]
        if loosely and set(subject) <= set(own) and (is_unknown or (was_a_pipelines and subject)):
            return earlier
    return None


def objection_to(
    call: Call, turns: Sequence[Turn], reads: Container[str], insisted: bool
) -> str | None:
    """Return why a write must not be made, if the user forbade it or its subject is made up.

    An id must have been given or read. Another code may be new, if the model insists on it.
    `reads` names the tools that only read.
    """
    said = [turn.text for turn in turns if turn.role == "user"]
    if denial := _denial_of(call, said[-1]):
        return f'the user said "{denial}"'
    earlier = [old for turn in turns for old in turn.calls]
    for path, value in leaves(call.arguments):
        is_id = name_words(path)[-1:] in (["id"], ["ids"])
        if not (value and (is_id or not insisted) and _names_the_subject(path, value)):
            continue
        was_given = any(contains(text, value) for text in said)
        if not was_given and not any(_is_source_of(value, old, reads) for old in earlier):
            again = "" if is_id else ", or if it is meant to be new, make the same call again"
            return f"the {path} {show(value)} is not in the task or a result. Look it up{again}"
    return None


def _is_source_of(value: Value, call: Call, reads: Container[str]) -> bool:
    """Return whether a call's result holds a value, other than as an echo in a write's error.

    A refusal quotes the value that it objects to, and must not vouch for it on the next try. This
    needs only a call's stored fields, so it also holds for a conversation that is resumed.
    """
    if not contains(call.result or "", value):
        return False
    if call.name in reads or not call.failed:
        return True
    return not any(contains(str(given), value) for _, given in leaves(call.arguments))


def _denial_of(call: Call, request: str) -> str | None:
    """Return the words in which the user forbade this very action on this very thing."""
    subject = [value for path, value in leaves(call.arguments) if _names_the_subject(path, value)]
    verbs = name_words(call.name.rpartition("__")[2])[:1]
    denials = (denial for verb in verbs for denial in forbidding(request, verb))
    return next(
        (denial for denial in denials if any(contains(denial, v) for v in subject if v)), None
    )


def _meanings(call: Call) -> list[tuple[str, Value]]:
    given = [(path, meaning(value)) for path, value in leaves(call.arguments) if value is not None]
    return sorted(given, key=lambda pair: pair[0])


def _names_the_subject(path: str, value: Value) -> bool:
    is_code = isinstance(value, str) and " " not in value and kinds_in(value) & {"code", "email"}
    return not isinstance(value, bool) and (names_an_identity(path) or bool(is_code))
