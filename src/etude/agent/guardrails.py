"""Checks before a write: that it is no repeat, is not forbidden, and has no made-up subject."""

from collections.abc import Sequence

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
    """The earlier write that this one would repeat.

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


def objection_to(call: Call, turns: Sequence[Turn], insisted: bool) -> str | None:
    """An id must have been given or read. Another code may be new, if the model insists on it."""
    seen = [turn.text for turn in turns if turn.role == "user"]
    if denial := _denial_of(call, seen[-1]):
        return f'the user said "{denial}"'
    seen += [one.result or "" for turn in turns for one in turn.calls if not _was_refused(one)]
    for path, value in leaves(call.arguments):
        is_id = name_words(path)[-1:] in (["id"], ["ids"])
        is_checked = (is_id or not insisted) and _names_the_subject(path, value)
        if is_checked and value and not any(contains(text, value) for text in seen):
            again = "" if is_id else ", or if it is meant to be new, make the same call again"
            return f"the {path} {show(value)} is not in the task or a result. Look it up{again}"
    return None


def _denial_of(call: Call, request: str) -> str | None:
    """The words in which the user forbade this very action on this very thing."""
    subject = [value for path, value in leaves(call.arguments) if _names_the_subject(path, value)]
    verbs = name_words(call.name.rpartition("__")[2])[:1]
    denials = (one for verb in verbs for one in forbidding(request, verb))
    return next((one for one in denials if any(contains(one, v) for v in subject if v)), None)


def _meanings(call: Call) -> list[tuple[str, Value]]:
    given = [(path, meaning(value)) for path, value in leaves(call.arguments) if value is not None]
    return sorted(given, key=lambda pair: pair[0])


def _names_the_subject(path: str, value: Value) -> bool:
    is_code = isinstance(value, str) and " " not in value and kinds_in(value) & {"code", "email"}
    return not isinstance(value, bool) and (names_an_identity(path) or bool(is_code))


def _was_refused(call: Call) -> bool:
    return call.failed and (call.result or "").startswith("Error: not done")
