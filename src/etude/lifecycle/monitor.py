"""Watching each pipeline in use, and suspending one that starts to fail.

It runs in the transaction that changes an outcome, so that no way of setting one can miss it.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from etude.skills.pipeline import FILE_NAME, parse_pipeline
from etude.statistics.binomial import lower_bound
from etude.statistics.e_values import LEVEL, Rise, e_for_harm
from etude.store.transaction import Transaction
from etude.store.versions import MONITOR

KIND = "watch"
BASELINE_RISK = 0.01
BAR = 3 / (LEVEL - BASELINE_RISK)
"""Three tests share the level with the estimate of how often the agent fails alone.

The audit's test has the same bar, and adds at most 1/BAR to the chance of a false alarm.
"""
WRONG_RATE = 0.2
"""The gate admits a pipeline that may go wrong about this often."""
BROKEN_RATE = 0.6
"""And one that may hand back this often."""
WINDOW = 500  # uses
MIN_FOR_A_BASELINE = 15
MAX_FOR_A_BASELINE = 1000

log = logging.getLogger("etude")


@dataclass(frozen=True)
class Watch:
    """What is kept about one version."""

    reason: str = ""
    """Why it was last suspended."""
    after: int = 0
    """The last use before that. If a person resumes it, only later ones count."""
    usual_rate: float | None = None
    """The most that the agent may have failed alone. It is worked out when first needed."""
    looked_at: int = 0
    """How many uses it had when its holdout was last read."""
    after_audit: int = 0
    """The skill's last audit before it was suspended."""


def watch_episodes(db: Transaction, ids: Iterable[str]) -> None:
    """Test the skills that failed in these episodes: only bad news takes a test past its bar."""
    for name in db.uses.failed_in(ids):
        watch(db, name)


def watch(db: Transaction, name: str) -> None:
    if version := db.skills.active_pipeline_version(name):
        kept = _kept(db, name, version)
        if reason := _failing(db, name, version, kept) or _harming(db, name, version, kept):
            suspend(db, name, version, reason)


def watch_audits(db: Transaction, name: str) -> None:
    """Suspend a skill if its audits disagree too often.

    Audits are few, and a round of learning may revise a skill between any two, so those of all its
    versions count.
    """
    if not (version := db.skills.active_pipeline_version(name)):
        return
    kept = (Watch(**body) for (of, _), body in db.versions.findings(KIND).items() if of == name)
    after = max((watch.after_audit for watch in kept), default=0)
    faults, skipped = db.audits.disagreements(name, after, WINDOW)
    if _alarm(faults, WRONG_RATE, skipped):
        how_often = _lately(faults, WRONG_RATE, "audits")
        suspend(db, name, version, f"the model did not make its writes in {how_often}")


def suspend(db: Transaction, name: str, version: int, reason: str) -> None:
    """Take a version out of use, unless it is no longer the active one."""
    head = db.versions.head(name)
    if head and (head.version, head.state) == (version, "active"):
        after, after_audit = db.uses.last_id(name, version), db.audits.last_id(name)
        _keep(db, name, version, reason=reason, after=after, after_audit=after_audit)
        db.versions.move_head(head, replace(head, state="candidate", state_set_by=MONITOR))
        log.warning("etude: %s is suspended: %s. `etude approve` resumes it.", name, reason)


def suspensions(db: Transaction) -> dict[str, str]:
    """Return why each suspended skill was suspended, by name."""
    suspended = db.versions.candidates_set_by(MONITOR)
    if not suspended:
        return {}
    found = dict.fromkeys(
        suspended, "it stopped working, and this copy of the library has no details"
    )
    for (name, version), body in db.versions.findings(KIND).items():
        if name in suspended and body["reason"]:
            found[name] = body["reason"]
            if version != suspended[name]:
                found[name] += f" (that was version {version}, and it has changed since)"
    return found


def _alarm(faults: Sequence[bool], rate: float, skipped: int = 0) -> bool:
    """Return whether a betting test finds the faults at any point too many for this rate."""
    test = Rise(rate, skipped)
    return any(test.see(fault) >= BAR for fault in faults)


def usual_rate(failures: int, count: int) -> float:
    """Return the highest rate of failure that the agent's own record leaves plausible."""
    if count < MIN_FOR_A_BASELINE:
        return WRONG_RATE
    return max(WRONG_RATE, 1 - lower_bound(count - failures, count, 1 - BASELINE_RISK))


def _kept(db: Transaction, name: str, version: int) -> Watch:
    return Watch(**db.versions.finding(name, version, KIND) or {})


def _keep(db: Transaction, name: str, version: int, **changes: Any) -> None:
    db.versions.set_finding(
        name, version, KIND, asdict(replace(_kept(db, name, version), **changes))
    )


def _failing(db: Transaction, name: str, version: int, kept: Watch) -> str | None:
    """Return how the version fails too often, or None.

    A use whose outcome is unknown counts as sound, since people report failures more readily.
    """
    wrong, broken, skipped = db.uses.faults(name, version, kept.after, WINDOW)
    if not any(wrong) and not any(broken):
        return None
    if _alarm(broken, BROKEN_RATE, skipped):
        return f"a call failed in {_lately(broken, BROKEN_RATE)}"
    if not _alarm(wrong, kept.usual_rate or WRONG_RATE, skipped):
        return None
    rate = kept.usual_rate or _agents_rate(db, name)
    _keep(db, name, version, usual_rate=rate)
    return f"the task failed in {_lately(wrong, rate)}" if _alarm(wrong, rate, skipped) else None


def _harming(db: Transaction, name: str, version: int, kept: Watch) -> str | None:
    """Return how the holdout shows harm, or None.

    It reads the whole record, so a long one is read again only once it has grown by 1%.
    """
    count = db.uses.count(name, version)
    if count > WINDOW:
        if abs(count - kept.looked_at) < count / 100:
            return None
        _keep(db, name, version, looked_at=count)
    trials = db.usage.holdout_trials(name, version, kept.after)
    if e_for_harm(trials) < BAR:
        return None
    used, withheld = ([ok for ok, arm, _ in trials if arm == side] for side in (False, True))
    return (
        f"{sum(used):,} of {len(used):,} conversations succeeded with it, "
        f"and {sum(withheld):,} of {len(withheld):,} without"
    )


def _agents_rate(db: Transaction, name: str) -> float:
    """Return the usual rate of failure in episodes that called a pipeline's tools without it."""
    tools = set(parse_pipeline(db.skills.find(name).files[FILE_NAME], name).tools)
    latest = db.episodes.outcomes_without(name, 10 * MAX_FOR_A_BASELINE)
    outcomes = [success for called, success in latest if tools.intersection(called)]
    del outcomes[MAX_FOR_A_BASELINE:]
    return usual_rate(outcomes.count(False), len(outcomes))


def _lately(faults: Sequence[bool], rate: float, trials: str = "uses") -> str:
    """Return the stretch, up to the present, that has the most faults to spare."""
    best, found = (float("-inf"), 0, 0), 0
    for count, fault in enumerate(reversed(faults), 1):
        found += fault
        best = max(best, (found - count * rate, found, count))
    return f"{best[1]:,} of its last {best[2]:,} {trials}"
