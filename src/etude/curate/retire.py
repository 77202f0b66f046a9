"""Retiring skills on the record of their use: the harmful, and the unused."""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from etude.curate.inventory import Member
from etude.curate.plan import CurationPlan, Left
from etude.lifecycle.curation import Intent
from etude.skills.restrictions import is_person_only
from etude.skills.strategy import strategy_in
from etude.statistics.e_values import discoveries, e_for_harm
from etude.store.curations import CurationStep
from etude.store.transaction import Transaction
from etude.text.tokens import counted

GRACE_DAYS = 30
GRACE_TASKS = 100
USES_A_DECADE = 0.5  # the uses that a skill needs for each tenfold growth in tasks
DAY = 86_400


def retire_harmful(db: Transaction, plan: CurationPlan) -> None:
    """Retire the harmful, found by e-BH: of a hundred tested singly, a few would look so."""
    e_values: defaultdict[str, list[float]] = defaultdict(list)
    figures: defaultdict[str, list[str]] = defaultdict(list)
    for name, tested in db.evaluations.latest().items():
        e_values[name].append(tested.pairs.e_for_harm)
        figures[name].append(
            f"of {counted(tested.tasks, 'task')}, {tested.worse:,} got worse with it "
            f"and {tested.better:,} better"
        )
    for name, holdout in db.usage.holdouts().items():
        e_values[name].append(e_for_harm(holdout.trials))
        figures[name].append(
            "{:,} of {:,} conversations succeeded with it, and {:,} of {:,} without".format(
                *holdout.used, *holdout.withheld
            )
        )
    # Retired skills were tested too. Without them, each run would ease the bar for the next.
    evidence = {name: fmean(values) for name, values in e_values.items()}
    harmful, tested_count = set(discoveries(evidence)), counted(len(evidence), "skill")
    for member in plan.free():
        reason = "; ".join(figures.get(member.name, ()))
        if member.name in harmful:
            if plan.may_retire(member, "retire"):
                reason += f". That holds after correcting for the {tested_count} tested"
                plan.add(Intent("retire", reason, [member.skill]), [member])
            plan.taken.add(member)  # If it has to stay, it must not take in others.
        elif discoveries({member.name: evidence.get(member.name, 0)}):
            why = f"{reason}, which may be chance among the {tested_count} tested"
            plan.left.append(Left(member.name, "retire", why))


def trim(db: Transaction, plan: CurationPlan, past: Sequence[CurationStep]) -> None:
    """Retire unused skills by TroVE's rule, counting only tasks in which a use would be seen."""
    now, occasions, used = time.time(), db.usage.occasions(), db.usage.times_used()
    since, unseen = _starts(db.usage.settled_at(), past), db.versions.exported()
    helpful = {
        name for name, tested in db.evaluations.latest().items() if tested.verdict == "helps"
    }
    for name, holdout in db.usage.holdouts().items():
        if (effect := holdout.effect) and effect.interval and effect.interval[0] > 0:
            helpful.add(name)
    for member in plan.free():
        start, times = since.get(member.name), used.get(member.name, [])
        if start is None or max([start, *times[-1:]]) > now - GRACE_DAYS * DAY:
            continue
        tasks = occasions.count(member.skill.form, member.skill.scope, start)
        count = len(times) - bisect_left(times, start)
        if (
            tasks < GRACE_TASKS
            or count >= USES_A_DECADE * math.log10(tasks)
            or _works_unseen(member)
        ):
            continue
        if member.name in unseen:
            why = "it was exported, and Etude does not see what a client reads"
            plan.left.append(Left(member.name, "trim", why))
        elif member.name in helpful:
            plan.left.append(Left(member.name, "trim", "a test showed that it helps"))
        elif plan.may_retire(member, "trim"):
            days = counted(int((now - start) // DAY), "day")
            reason = f"{counted(count, 'use')} in {days} and {counted(tasks, 'task')}"
            plan.add(Intent("trim", reason, [member.skill]), [member])
    if plan.members and not used:
        plan.notes.append("No use is recorded in this library, so nothing is trimmed.")


def _starts(settled: Mapping[str, float], past: Sequence[CurationStep]) -> dict[str, float]:
    """Return when each grace period began. Being kept or restored by curation renews it."""
    starts = dict(settled)
    for step in past:
        for move in step.moves:
            if step.status == "applied" and move.name in starts:
                starts[move.name] = max(starts[move.name], step.at)
    return starts


def _works_unseen(member: Member) -> bool:
    """Return whether it does its work without a use being recorded."""
    if member.skill.form == "strategy":
        strategy = strategy_in(member.skill)
        return strategy.kind == "parent" or strategy.channel in ("thinking", "building")
    return is_person_only(member.skill)
