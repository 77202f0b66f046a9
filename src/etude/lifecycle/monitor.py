"""Watching each pipeline in use, and suspending one that starts to fail.

It runs in the transaction that changes an outcome, so that no way of setting one can miss it.
"""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select

from etude.skills.pipeline import FILE_NAME, parse_pipeline
from etude.statistics.betting import LEVEL, Rise, e_for_harm
from etude.statistics.binomial import lower_bound
from etude.store.schema import episodes, evidence, skills, uses, versions
from etude.store.skills import IN_USE, find_skill
from etude.store.usage import BLAMED, WITH_OUTCOME, holdout_trials
from etude.store.versions import MONITOR, finding, head_of, move_head, set_finding

KIND = "watch"
BASELINE_RISK = 0.01
BAR = 3 / (LEVEL - BASELINE_RISK)
"""Three tests share the level with the estimate of how often the agent fails alone."""
WRONG_RATE = 0.2
"""The gate admits a pipeline that may go wrong about this often."""
BROKEN_RATE = 0.6
"""And one that may hand back this often."""
WINDOW = 500  # uses
MIN_FOR_A_BASELINE = 15
MAX_FOR_A_BASELINE = 1000

log = logging.getLogger("etude")

_WATCHED = (
    select(skills.c.version)
    .join(versions)
    .where(IN_USE, skills.c.state == "active", versions.c.form == "pipeline")
    .where(skills.c.name == bindparam("name"))
)
_TELLING = (
    select(uses.c.skill)
    .select_from(WITH_OUTCOME)
    .where(uses.c.episode == bindparam("episode"))
    .where(episodes.c.success.is_(False) | (uses.c.ending == "broke"))
    .distinct()
)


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


def watch_episodes(db: Connection, ids: Iterable[str]) -> None:
    """Only bad news can take a test past its bar."""
    for name in sorted({name for id in ids for name in db.scalars(_TELLING, {"episode": id})}):
        watch(db, name)


def watch(db: Connection, name: str) -> None:
    if version := db.scalar(_WATCHED, {"name": name}):
        kept = _kept(db, name, version)
        if reason := _failing(db, name, version, kept) or _harming(db, name, version, kept):
            suspend(db, name, version, reason)


def suspend(db: Connection, name: str, version: int, reason: str) -> None:
    """Nothing happens if that version is no longer the active one."""
    head = head_of(db, name)
    if head and (head.version, head.state) == (version, "active"):
        last = db.scalar(select(func.max(uses.c.id)).filter_by(skill=name, version=version))
        _keep(db, name, version, reason=reason, after=last or 0)
        move_head(db, head, replace(head, state="candidate", state_set_by=MONITOR))
        log.warning("etude: %s is suspended: %s. `etude approve` resumes it.", name, reason)


def suspensions(db: Connection) -> dict[str, str]:
    """By name, why each suspended skill is."""
    is_suspended = (skills.c.state == "candidate") & (skills.c.state_set_by == MONITOR)
    names = db.scalars(select(skills.c.name).where(is_suspended))
    found = dict.fromkeys(names, "it stopped working, and this copy of the library has no details")
    c = evidence.c
    query = select(c.skill, c.version, c.body, skills.c.version).join(
        skills, skills.c.name == c.skill
    )
    rows = db.execute(query.where(is_suspended, c.kind == KIND).order_by(c.version))
    for name, version, body, now in rows:
        if reason := body["reason"]:
            since = f" (that was version {version}, and it has changed since)"
            found[name] = reason + since * (version != now)
    return found


def _alarm(faults: Sequence[bool], rate: float, skipped: int = 0) -> bool:
    """Whether the faults have at any point been too many for this rate."""
    test = Rise(rate, skipped)
    return any(test.see(fault) >= BAR for fault in faults)


def usual_rate(failures: int, count: int) -> float:
    """The highest rate of failure that the agent's own record leaves plausible."""
    if count < MIN_FOR_A_BASELINE:
        return WRONG_RATE
    return max(WRONG_RATE, 1 - lower_bound(count - failures, count, 1 - BASELINE_RISK))


def _kept(db: Connection, name: str, version: int) -> Watch:
    return Watch(**finding(db, name, version, KIND) or {})


def _keep(db: Connection, name: str, version: int, **changes: Any) -> None:
    set_finding(db, name, version, KIND, asdict(replace(_kept(db, name, version), **changes)))


def _failing(db: Connection, name: str, version: int, kept: Watch) -> str | None:
    """A use whose outcome is unknown counts as sound, since people report failures more readily."""
    c = uses.c
    own = (c.skill == name, c.version == version, c.id > kept.after)
    query = select(BLAMED, c.ending == "broke").select_from(WITH_OUTCOME).where(*own, ~c.withheld)
    rows = db.execute(query.order_by(c.id.desc()).limit(WINDOW)).all()[::-1]
    wrong, broken = [bool(row[0]) for row in rows], [bool(row[1]) for row in rows]
    if not any(wrong) and not any(broken):
        return None
    skipped = 0
    if len(rows) == WINDOW:
        skipped = (db.scalar(select(func.count()).where(*own, ~c.withheld)) or 0) - WINDOW
    if _alarm(broken, BROKEN_RATE, skipped):
        return f"a call failed in {_lately(broken, BROKEN_RATE)}"
    if not _alarm(wrong, kept.usual_rate or WRONG_RATE, skipped):
        return None
    rate = kept.usual_rate or _agents_rate(db, name)
    _keep(db, name, version, usual_rate=rate)
    return f"the task failed in {_lately(wrong, rate)}" if _alarm(wrong, rate, skipped) else None


def _harming(db: Connection, name: str, version: int, kept: Watch) -> str | None:
    """It reads the whole record, so a long one is read again only once it has grown by 1%."""
    count = db.scalar(select(func.count()).select_from(uses).filter_by(skill=name, version=version))
    if count and count > WINDOW:
        if abs(count - kept.looked_at) < count / 100:
            return None
        _keep(db, name, version, looked_at=count)
    trials = holdout_trials(db, name, version, kept.after)
    if e_for_harm(trials) < BAR:
        return None
    used, withheld = ([ok for ok, arm, _ in trials if arm == side] for side in (False, True))
    return (
        f"{sum(used):,} of {len(used):,} conversations succeeded with it, "
        f"and {sum(withheld):,} of {len(withheld):,} without"
    )


def _agents_rate(db: Connection, name: str) -> float:
    """From the episodes that called the pipeline's tools and in which it took no part."""
    tools = set(parse_pipeline(find_skill(db, name).files[FILE_NAME], name).tools)
    c = episodes.c
    took_part = exists().where(uses.c.episode == c.id, uses.c.skill == name, ~uses.c.withheld)
    query = select(c.tools, c.success).where(c.success.is_not(None), ~took_part)
    rows = db.execute(query.order_by(c.stored_at.desc()).limit(10 * MAX_FOR_A_BASELINE))
    outcomes = [ok for called, ok in rows if tools.intersection(json.loads(called))]
    del outcomes[MAX_FOR_A_BASELINE:]
    return usual_rate(outcomes.count(False), len(outcomes))


def _lately(faults: Sequence[bool], rate: float) -> str:
    """The stretch, up to the present, that has the most faults to spare."""
    best, found = (float("-inf"), 0, 0), 0
    for count, fault in enumerate(reversed(faults), 1):
        found += fault
        best = max(best, (found - count * rate, found, count))
    return f"{best[1]:,} of its last {best[2]:,} uses"
