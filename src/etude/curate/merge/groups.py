"""Greedy complete-linkage clustering of texts that say the same: each agrees with all its group.

Guides with the very same body need no comparing. They are one group, whatever their descriptions.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from etude.curate.inventory import APPENDIX, Member, precedence
from etude.curate.merge.guides import fits, folded, is_held, obstacles, packaging, variants_in
from etude.curate.merge.subsumption import adds_nothing
from etude.curate.plan import CurationPlan, Left
from etude.curate.similarity.differences import REPLACED, Difference, differences, gravest, is_copy
from etude.curate.similarity.neighbours import NeighbourIndex
from etude.curate.similarity.siblings import subjects
from etude.curate.similarity.units import ComparedText
from etude.errors import EtudeError
from etude.lifecycle.curation import Intent
from etude.memory.reconcile import reconcile
from etude.skills.strategy import strategy_in

ALIKE = 0.5
"""The likeness at which code alone merges guides that were written apart."""
RELATED = 0.35
"""Enough for a copy, or for a model to be asked."""
COPIED_TERMS = 0.6  # the least share of its words that a copy has from its original
MAX_VARIANTS = 12
"""With text of their own, in one guide. Any number of exact copies may go."""
MAX_REFUSALS = 8
"""After so many, the skills that are less alike still are not looked at."""


def merge(plan: CurationPlan) -> None:
    members = plan.free("guide", *(("strategy", "workflow") if plan.can_ask else ()))
    twins = _twins_among(members)
    index, centrality = NeighbourIndex(members), {}
    for done, member in enumerate(members):
        plan.progress("Finding skills that are alike", done, len(members))
        if near := index.neighbours(member, RELATED):
            centrality[member] = round(sum(alike for alike in near.values() if alike >= ALIKE), 2)
        elif member in twins:
            centrality[member] = 0

    def merit(member: Member) -> tuple[object, ...]:
        is_merged = APPENDIX in member.document.body
        size = len(member.terms.keys()), len(member.skill.files)
        return (
            not is_merged,
            *precedence(member),
            -centrality[member],
            -sum(size),
            len(member.name),
            member.name,
        )

    led: set[Member] = set()
    for done, keeper in enumerate(sorted(centrality, key=merit)):
        plan.progress("Comparing skills", done, len(centrality))
        if keeper not in plan.taken:
            led.add(keeper)
            group = _Group(plan, keeper, variants_in(keeper))
            later = (twin for twin in twins.get(keeper, ()) if twin not in led)
            group.take_twins(later, index)
            group.gather(index)
            group.close()
            for member in (keeper, *group.members):
                index.remove(member)
                member.release()


def _twins_among(members: Sequence[Member]) -> dict[Member, list[Member]]:
    """Return each guide whose body another in its place has too, with all that have that body."""
    by_body: defaultdict[object, list[Member]] = defaultdict(list)
    for member in members:
        lines = tuple(filter(None, map(str.rstrip, member.body.splitlines())))
        # With no body, or only headings, the description is all that a guide says.
        if member.skill.form == "guide" and not all(line.startswith("#") for line in lines):
            by_body[member.place, lines].append(member)
    return {member: group for group in by_body.values() if len(group) > 1 for member in group}


@dataclass
class _Group:
    plan: CurationPlan
    keeper: Member
    earlier: list[ComparedText]
    members: list[Member] = field(default_factory=list)
    variants: list[Member] = field(default_factory=list)
    """The members that add something."""
    refused: set[Member] = field(default_factory=set)
    ruled: int = 0
    """How many a model had to rule on."""

    def take_twins(self, twins: Iterable[Member], index: NeighbourIndex[Member]) -> None:
        """Admit the guides with the keeper's body, unless one folder cannot hold their files."""
        plan, keeper = self.plan, self.keeper
        for twin in twins:
            if len(self.refused) >= MAX_REFUSALS:
                return
            if twin in plan.taken or (twin.is_persons and not keeper.is_persons):
                continue
            clashes = (d for other in (keeper, *self.variants) for d in packaging(other, twin))
            if found := gravest(chain(obstacles(keeper, twin), clashes)):
                plan.left.append(Left(twin.name, "merge", str(found), keeper.name))
                self.refused.add(twin)
            elif plan.may_retire(twin, "merge", keeper):
                self.members.append(twin)
                index.remove(twin)
                if not is_held(twin, keeper):
                    self.variants.append(twin)
            else:
                self.refused.add(twin)

    def gather(self, index: NeighbourIndex[Member]) -> None:
        refused = self.refused
        while (near := index.neighbours(self.keeper, RELATED)).keys() - refused:
            for member in [other for other in near if other not in refused]:
                if len(refused) >= MAX_REFUSALS:
                    return
                if self._admits(member, near[member]):
                    self.members.append(member)
                    index.remove(member)
                else:
                    refused.add(member)

    def close(self) -> None:
        plan, keeper = self.plan, self.keeper
        if not self.members:
            return
        skill, reason = keeper.skill, "a model says that it covers them, and code finds no clash"
        if keeper.skill.form == "guide":
            try:
                result = folded(plan, keeper, self.members)
            except EtudeError as error:
                plan.left += [Left(m.name, "merge", str(error), keeper.name) for m in self.members]
                return
            ruled = f"a model ruled on {self.ruled} of them, and " if self.ruled else ""
            skill, reason = result.skill, ruled + result.reason
        sources = keeper.sources.union(*(member.sources for member in self.variants))
        retired = [member.skill for member in self.members]
        plan.add(Intent("merge", reason, retired, skill, sources), [keeper, *self.members])

    def _admits(self, member: Member, alike: float) -> bool:
        plan, keeper, is_guide = self.plan, self.keeper, member.skill.form == "guide"
        is_alike = is_guide and (alike >= ALIKE or _is_copy(keeper, member))
        if not (is_alike or plan.can_ask) or (member.is_persons and not keeper.is_persons):
            return False
        is_new = not (is_guide and is_held(member, keeper))
        if is_new and is_guide and len(self.variants) + len(self.earlier) >= MAX_VARIANTS:
            return False
        doubted = [] if is_alike else [keeper]
        for other, found in self._differences(member, is_new):
            if found.is_doubt and other and plan.can_ask:
                if other not in doubted:
                    doubted.append(other)
                continue
            if is_alike:
                beside = f" (beside {other.name})" if other and other is not keeper else ""
                plan.left.append(
                    Left(member.name, "merge", f"{found}{beside}", keeper.name, found.is_doubt)
                )
            return False
        if not plan.may_retire(member, "merge", keeper):
            return False
        if not all(self._is_same_to_a_model(member, other) for other in doubted):
            if is_alike:
                why = "the model did not find them the same"
                plan.left.append(Left(member.name, "merge", why, keeper.name))
            return False
        self.ruled += bool(doubted)
        if is_new:
            self.variants.append(member)
        return True

    def _differences(
        self, member: Member, is_new: bool
    ) -> Iterator[tuple[Member | None, Difference]]:
        """Yield the gravest difference from each skill of the group, or merged into it earlier."""
        keeper, is_guide = self.keeper, member.skill.form == "guide"
        if not is_guide and not (adds_nothing(member, keeper) and _terms(member) == _terms(keeper)):
            yield keeper, Difference("other settings or files")
        for other in (keeper, *self.variants) if is_new else (keeper,):
            checks = [
                obstacles(keeper, member) if is_guide and other is keeper else (),
                packaging(other, member) if is_guide else (),
                subjects(other, member) if is_new else (),
                differences(other.reading, member.reading),
            ]
            if found := gravest(chain(*checks)):
                yield other, found
        if not is_new:
            return
        for reading in self.earlier:
            # Only a part of that guide is left, so its steps have no places to compare.
            clashes = (d for d in differences(reading, member.reading) if d.kind != REPLACED)
            if found := gravest(clashes):
                yield None, found

    def _is_same_to_a_model(self, member: Member, keeper: Member) -> bool:
        """Return whether a model finds them alike. Only a guide can keep what the other adds."""
        plan = self.plan
        if not (plan.can_ask and fits(plan.models, keeper, member)):
            return False
        sources = keeper.sources | member.sources
        verdict = plan.asking(lambda models: reconcile(models, member.text, [keeper.text], sources))
        changes = ("agree", "update") if member.skill.form == "guide" else ("agree",)
        return verdict is not None and verdict.change in changes


def _is_copy(member: Member, other: Member) -> bool:
    """Return whether one is a copy, comparing words first since parsing is slow."""
    shared = len(member.terms.keys() & other.terms.keys())
    may_be = shared >= COPIED_TERMS * min(len(member.terms), len(other.terms))
    return may_be and is_copy(member.reading, other.reading)


def _terms(member: Member) -> object:
    if member.skill.form != "strategy":
        return None
    strategy = strategy_in(member.skill)
    return strategy.kind, strategy.channel, strategy.priority or 0
