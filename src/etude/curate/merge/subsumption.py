"""Skills that another already does all the work of. That one stays as it is, with its evidence."""

import ast
import copy
from collections import defaultdict
from collections.abc import Hashable, Sequence

from etude.curate.inventory import Member, precedence
from etude.curate.plan import CurationPlan, Left
from etude.curate.similarity.statements import gist
from etude.errors import EtudeError
from etude.lifecycle.curation import Intent
from etude.recall.terms import terms
from etude.skills.call_graph import implements, pipeline_of, program_of
from etude.skills.folder import FORM_FILES
from etude.skills.pipeline import dump_pipeline
from etude.skills.skill import PERSON
from etude.skills.standard import MAIN_FILE
from etude.skills.strategy import strategy_in
from etude.skills.workflow import fill_template, variables_in
from etude.verify.programs import retest

MAX_KEEPERS = 50  # among skills that do the same

SAME = {
    "strategy": "they say the same, but for articles, endings and plain synonyms",
    "workflow": "they have the same goal and steps",
    "pipeline": "it makes the same calls, for every wording that they answer",
    "program": "they have the same code",
}
_EXPLANATION = terms("Etude's advice comes from strategy.json. When, if, do, to, goal, is a, about")


def drop_covered(plan: CurationPlan) -> None:
    alike: defaultdict[Hashable, list[Member]] = defaultdict(list)
    for member in plan.free(*SAME):
        if not implements(member.skill):  # An interface needs each of its implementations.
            alike[member.place, _behaviour(member)].append(member)
    for members in alike.values():
        if len(members) > 1:
            _drop_among(plan, members)


def adds_nothing(member: Member, keeper: Member) -> bool:
    """Return whether all that it has beside its form's own file is in the keeper too."""
    ours, theirs = (
        {
            path: side.skill.files[path]
            for path in side.skill.files.keys() - {MAIN_FILE, *FORM_FILES}
        }
        for side in (member, keeper)
    )
    if member.settings != keeper.settings or not ours.items() <= theirs.items():
        return False
    if member.skill.author != PERSON:
        return True  # Its SKILL.md was written from that file.
    own = (member.skill.files[path] for path in FORM_FILES if path in member.skill.files)
    known = terms(f"{member.name} {b' '.join(own).decode(errors='replace')}")
    return terms(member.body).keys() <= known.keys() | keeper.terms.keys() | _EXPLANATION.keys()


def _drop_among(plan: CurationPlan, members: Sequence[Member]) -> None:
    groups: dict[Member, list[Member]] = {}
    for member in sorted(members, key=_merit):
        keeper = next((kept for kept in list(groups)[:MAX_KEEPERS] if _covers(kept, member)), None)
        if keeper is None:
            groups[member] = []
        elif plan.may_retire(member, "merge", keeper):
            groups[keeper].append(member)
    for keeper, covered in groups.items():
        if covered and (lacks := _lacks(plan, keeper)):
            why = f"the evidence of {keeper.name} does not hold: {lacks}"
            plan.left += [Left(member.name, "merge", why, keeper.name) for member in covered]
        elif covered:
            retired = [member.skill for member in covered]
            intent = Intent("merge", SAME[keeper.skill.form], retired, keeper.skill)
            plan.add(intent, [keeper, *covered])


def _merit(member: Member) -> tuple[object, ...]:
    proof = member.skill.evidence
    standing = bool(proof and proof.lacks), -(proof.support if proof else 0)
    return -len(_wordings(member)), *precedence(member), *standing, len(member.name), member.name


def _covers(keeper: Member, member: Member) -> bool:
    """Return whether it can stand in. A learner's cannot for a person's, as it may be withdrawn."""
    is_as_firm = keeper.is_persons or not member.is_persons
    return is_as_firm and _wordings(member) <= _wordings(keeper) and adds_nothing(member, keeper)


def _lacks(plan: CurationPlan, keeper: Member) -> str | None:
    proof = keeper.skill.evidence
    if keeper.skill.form not in ("pipeline", "program"):
        return None
    if keeper.skill.form == "program" and not (proof and proof.lacks):
        try:
            proof = retest(plan.store, plan.policy, keeper.name)
        except EtudeError as error:  # a cycle, or a tie between two implementations
            return str(error).rstrip(".")
    return proof.lacks if proof else None


def _wordings(member: Member) -> set[str]:
    request = pipeline_of(member.skill).request if member.skill.form == "pipeline" else None
    return set(request.wordings) if request else set()


def _behaviour(member: Member) -> Hashable:
    skill = member.skill
    if skill.form == "strategy":
        strategy = strategy_in(skill)
        parts = gist(strategy.when), frozenset(map(gist, strategy.conditions)), gist(strategy.do)
        said = frozenset(gist(strategy.words)) - {*gist("when and")}
        return *parts, said, strategy.kind, strategy.channel, strategy.priority or 0
    if skill.form == "workflow":
        texts = [member.workflow.goal, *member.workflow.steps]
        names = {name: f" var_{at} " for at, name in enumerate(variables_in("\n".join(texts)))}
        return tuple(gist(fill_template(text, names)) for text in texts)
    if skill.form == "pipeline":
        pipeline = pipeline_of(skill)
        request = pipeline.request and pipeline.request.model_copy(update={"wordings": ("",)})
        return dump_pipeline(pipeline.model_copy(update={"request": request}))
    program = program_of(skill)
    tree = copy.deepcopy(program.tree)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == program.name:
            node.name, node.body = "", node.body[bool(program.docstring) :]
    # Abstract methods are all `...`, and differ in their names alone.
    return ast.dump(tree), program.is_abstract and skill.name
