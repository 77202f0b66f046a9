"""What keeps an active skill from its work: a wait for approval, and its reasons to hand back."""

from collections.abc import Collection
from dataclasses import dataclass

from etude.library.opened import OpenLibrary
from etude.lifecycle.active import runnable
from etude.runtime.causes import Cause

MAX_EXAMPLES = 3

_NEXT_STEPS = {
    Cause.UNSURE: (
        "The examples did not settle the case",
        "Learn from more runs like these, or move a threshold or a limit.",
    ),
    Cause.UNCLEAR_REQUEST: (
        "The request may ask for something else",
        "Learn from runs that are worded like these.",
    ),
    Cause.TOOL_MISSING: ("A tool that it needs was not given", "Offer that tool with the others."),
    Cause.WRITE_NOT_ALLOWED: (
        "Its write is not allowed",
        "Once you trust it, name the tool under `may_write` in etude.toml.",
    ),
    Cause.PAST_A_LIMIT: ("A write was past a limit", "The limits are in etude.toml."),
    Cause.PAUSED: ("The library was paused", "`etude resume` ends a pause."),
    Cause.BROKEN_SETTINGS: ("etude.toml could not be read", "`etude status` says why."),
    Cause.AUDITED: ("It was audited", "The model made the write, to compare. Nothing is wrong."),
    Cause.TAUGHT_OTHERWISE: (
        "A strategy, or a user's preference, speaks of its write",
        "If a strategy agrees with it, approve the pipeline again.",
    ),
    Cause.WRITE_REPEATED: ("The same write had been made before", ""),
    Cause.UNEXPECTED_WRITE: ("The model had made another write", ""),
    Cause.PRECONDITION_FAILED: (
        "A precondition did not hold",
        "If such cases are safe, widen the precondition, or learn from them.",
    ),
    Cause.TOOL_FAILED: ("A tool gave an error that it does not know", "Look at the tool."),
    Cause.OUTCOME_UNKNOWN: ("A call had no result", "Check whether it took effect."),
    Cause.PROGRAM_FAILED: ("The program failed", "The next round of learning tries to repair it."),
}


@dataclass(frozen=True)
class Hold:
    """Why a skill waits for a person's approval, though it is active."""

    private: str | None = None
    """Why it is kept out of `skills/` and of exports."""
    rules: tuple[str, ...] = ()
    """The strategies, taught since it was last approved, that stop its writes."""


@dataclass(frozen=True)
class HandBackReason:
    skill: str
    count: int
    reason: str
    next_step: str
    examples: list[str]
    """The ids of the latest episodes. A run that nobody recorded has none."""


def holds_on(opened: OpenLibrary, names: Collection[str] | None = None) -> dict[str, Hold]:
    """Return the hold on each of these active skills that has one, by name. None stands for all."""
    store, taught = opened.store, opened.solver.pipelines.taught
    private, stopped = store.clearances.private(names), {}
    if private:
        listed = store.catalogue.search()
        private = {n: private[n] for n, state, _ in listed if n in private and state == "active"}
    if not store.approvals.rules():
        pipelines = []
    elif names is None:
        pipelines = opened.solver.pipelines.active()
    else:
        active = store.skills.load(state="active", form="pipeline", among=names)
        pipelines = list(map(runnable, active))
    for pipeline in pipelines:
        if rules := taught.against(pipeline, opened.policy):
            stopped[pipeline.name] = tuple(dict.fromkeys(rule.name for rule in rules))
    return {
        name: Hold(private.get(name), stopped.get(name, ()))
        for name in sorted({*private, *stopped})
    }


def commonest_hand_backs(opened: OpenLibrary, most: int, name: str = "") -> list[HandBackReason]:
    """Return the commonest reasons for which one skill, or any, has handed back."""
    with opened.store.reading() as db:
        counts = [
            (count, skill, cause)
            for skill, causes in db.uses.causes().items()
            for cause, count in causes.items()
            if name in ("", skill)
        ]
        commonest = sorted(counts, key=lambda found: (-found[0], *found[1:]))[:most]
        return [
            HandBackReason(
                skill,
                count,
                *_in_words(cause),
                db.uses.episodes_with_cause(skill, cause, MAX_EXAMPLES),
            )
            for count, skill, cause in commonest
        ]


def _in_words(stored: str) -> tuple[str, str]:
    known = {cause.name: words for cause, words in _NEXT_STEPS.items()}
    return known.get(stored, (stored.replace("_", " ").capitalize(), ""))
