"""Putting variables in place of the values of one occasion: ids, addresses and dates.

Only what a request would supply becomes a variable, so a value must stand in the description or the
goal. An amount never does: two guides with two limits are two rules.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from pydantic import BaseModel, Field

from etude.curate.inventory import APPENDIX, Member, precedence
from etude.curate.merge.blocks import closed
from etude.curate.merge.guides import fits
from etude.curate.merge.subsumption import adds_nothing
from etude.curate.plan import CurationPlan
from etude.curate.similarity.statements import amounts_in, gist
from etude.dsl.phrases import listed
from etude.learn.variables import codes_in, dates_in, free_name, with_variables
from etude.lifecycle.admission import names_in_use
from etude.lifecycle.curation import CURATION, Intent
from etude.llm.questions import Question
from etude.skills.body import Phrase
from etude.skills.front_matter import render
from etude.skills.inert import inert
from etude.skills.sanitise import disarm
from etude.skills.skill import Evidence, Skill, skill_markdown
from etude.skills.standard import MAIN_FILE, standard_name
from etude.skills.workflow import FILE_NAME, Workflow
from etude.text import lexicon
from etude.text.lexicon import is_content, names_an_identity
from etude.text.templates import is_value
from etude.text.tokens import counted

MAX_PATTERNS = 50  # general workflows that a particular one is tried against

_ID = re.compile(
    r"(?<![A-Za-z0-9_$€£¥.])(?:#[A-Za-z]*-?\d+|[A-Za-z]+[-_]?\d{4,}(?:-\d+)*|[A-Z]-?\d{3}"
    r"|(?P<number>\d{3,}))(?![A-Za-z0-9_]|[.,]\d)"
)
"""Narrower than a code, since `utf-8` and `python3` belong to no occasion."""
_CURRENCY = lexicon.regex("guides.currency", re.IGNORECASE)
_WORD_BEFORE = re.compile(r"([A-Za-z]+|[^\W\dA-Za-z]{1,2})\W{0,2}$")

Values = Mapping[str, str]
"""By the name of its variable."""


class GeneralisedValue(BaseModel):
    value: Phrase
    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")


class OneOffValues(BaseModel):
    values: list[GeneralisedValue] = Field(max_length=8)


def generalise(plan: CurationPlan) -> None:
    _drop_instances(plan)
    families: defaultdict[Hashable, dict[Member, Values]] = defaultdict(dict)
    for member in plan.free("guide", "workflow"):
        values = _values_in(_title(member))
        is_plain = values and APPENDIX not in member.document.body and not disarm(member.skill)[1]
        if is_plain and not _in_use(values, member):
            families[member.place, member.origin, _pattern(member, values)][member] = values
    with plan.store.reading() as db:
        # The last plan's own candidates do not hold their names against this one.
        planned = {step.keeper for step in db.curations.load("planned") if step.is_new}
        taken = names_in_use(db) - planned
    for family in families.values():
        family = {m: v for m, v in family.items() if plan.may_retire(m, "generalise")}
        if varying := _varying(family):
            _add(plan, varying, taken, f"they differ only in {_named(varying)}")
        elif len(family) == 1 and (chosen := _chosen_by_a_model(plan, *family)):
            _add(
                plan, chosen, taken, f"a model says that {_named(chosen)} belonged to one occasion"
            )


def _drop_instances(plan: CurationPlan) -> None:
    """Retire the workflows that a general one gives when its variables are filled in."""
    patterns: defaultdict[Hashable, list[Member]] = defaultdict(list)
    workflows = sorted(plan.free("workflow"), key=precedence)

    def shape(member: Member) -> Hashable:
        return member.place, len(member.workflow.steps), gist(member.workflow.goal)[:1]

    for member in workflows:
        if member.workflow.given:
            patterns[shape(member)].append(member)
    instances: defaultdict[Member, list[Member]] = defaultdict(list)
    for member in (member for member in workflows if not member.workflow.given):
        for general in patterns[shape(member)][:MAX_PATTERNS]:
            steps = general.workflow.instantiate(member.workflow.goal) or []
            is_given = list(map(gist, steps)) == list(map(gist, member.workflow.steps))
            is_as_firm = general.is_persons or not member.is_persons
            if is_given and is_as_firm and adds_nothing(member, general):
                if plan.may_retire(member, "generalise", general):
                    instances[general].append(member)
                break
    for general, members in instances.items():
        reason, retired = "it gives their steps for their goals", [m.skill for m in members]
        plan.add(Intent("generalise", reason, retired, general.skill), [general, *members])


def _title(member: Member) -> str:
    return member.workflow.goal if member.skill.form == "workflow" else member.skill.description


def _values_in(text: str) -> Values:
    """Return the dates, addresses and ids of a text, each named for what it is."""
    dates = list(dates_in(text))
    in_dates = {at for date in dates for at in range(date.start, date.start + len(date.text))}
    wishes = [(date.start, date.text, "date") for date in dates]
    for code in codes_in(text):
        if code.kind == "email":
            wishes.append((code.start, code.text, "email"))
            continue
        for found in _ID.finditer(text, code.start, code.start + len(code.text)):
            if found.start() not in in_dates and (name := _name_of_id(found)):
                wishes.append((found.start(), found[0], name))
    values: dict[str, str] = {}
    for _, value, wish in sorted(wishes):
        if value not in values.values():
            values[free_name(wish, values)] = value
    return values


def _name_of_id(found: re.Match[str]) -> str | None:
    """Return a name after the word before it, or None for an amount, as a bare number may be."""
    before = _WORD_BEFORE.search(found.string[max(found.start() - 40, 0) : found.start()])
    noun = before[1].lower() if before else ""
    is_amount = found["number"] and not lexicon.regex("fields.identifier").fullmatch(noun)
    if is_amount or _CURRENCY.match(found[0]):
        return None
    is_named = noun.isascii() and is_content(noun) and not names_an_identity(noun)
    return f"{noun}_id" if is_named else "id"


def _in_use(names: Iterable[str], member: Member) -> bool:
    """Return whether a new variable would be taken for one that the skill has."""
    return any(f"{{{name}}}" in member.text for name in names)


def _pattern(member: Member, values: Values) -> Hashable:
    """Return a key that is equal for skills that differ in nothing but these values."""
    texts = [_title(member), member.body]
    if member.skill.form == "workflow":
        texts = [member.workflow.goal, *member.workflow.steps]
        if not adds_nothing(member, replace(member, skill=_workflow(member, values, member.name))):
            return member.name
    files = {p: c for p, c in member.skill.files.items() if p not in (MAIN_FILE, FILE_NAME)}
    general = (" ".join(with_variables(text, values).split()) for text in texts)
    return tuple(general), repr(member.settings), frozenset(files.items())


def _varying(family: Mapping[Member, Values]) -> dict[Member, Values]:
    """Return each member's values, without those that all have in common."""
    names = {name for values in family.values() for name in values}
    names = {name for name in names if len({own.get(name) for own in family.values()}) > 1}
    if not names:
        return {}
    return {m: {n: v for n, v in values.items() if n in names} for m, values in family.items()}


def _chosen_by_a_model(plan: CurationPlan, member: Member) -> dict[Member, Values]:
    """Return the values that a model points at. Code replaces them, so nothing else changes."""

    def check(reply: OneOffValues) -> str | None:
        for chosen in reply.values:
            is_there = with_variables(_title(member), {"x": chosen.value}) != _title(member)
            is_code = chosen.value in _values_in(_title(member)).values()
            if not is_there or not (is_code or is_value(chosen.value)):
                return f"{chosen.value} is not one value of the description"
            if not is_code and amounts_in(chosen.value):
                return f"{chosen.value} is an amount, which must stay"
        names = {chosen.name for chosen in reply.values}
        is_repeated = len(names) < len(reply.values) or _in_use(names, member)
        return "each value needs a new name of its own" if is_repeated else None

    if not (plan.can_ask and fits(plan.models, member)):
        return {}
    data = {"description": _title(member), "guide": member.body}
    question = Question("occasion", "learner", data, OneOffValues, check, sources=member.sources)
    reply = plan.asking(lambda models: models.ask(question))
    return (
        {member: {chosen.name: chosen.value for chosen in reply.values}}
        if reply and reply.values
        else {}
    )


def _add(plan: CurationPlan, family: Mapping[Member, Values], taken: set[str], reason: str) -> None:
    first = min(family, key=lambda member: (precedence(member), len(member.name), member.name))
    name = _name(first, family[first], taken)
    if first.skill.form == "workflow":
        skill = _workflow(first, family[first], name)
    else:
        skill = _guide(first, family, name)
    retired = [member.skill for member in family if member.name != name]
    summary = f"Takes the place of {listed([member.name for member in family])}: {reason}."
    evidence = Evidence(support=len(family), summary=summary)
    author = CURATION if len(family) == 1 or not first.origin[0] else first.skill.author
    skill = replace(skill, name=name, author=author, evidence=evidence, version=0)
    sources = frozenset().union(*(member.sources for member in family))
    plan.add(Intent("generalise", reason, retired, skill, sources), family)


def _name(member: Member, values: Values, taken: set[str]) -> str:
    """Return the member's name, with these values taken out of it if that name is free."""
    name = member.name.lower()
    for value in values.values():
        name = re.sub(rf"(?<![a-z0-9]){standard_name(value)}(?![a-z0-9])", "", name)
    if name == member.name.lower() or standard_name(name) in taken:
        return member.name
    taken.add(standard_name(name))
    return standard_name(name)


def _workflow(member: Member, values: Values, name: str) -> Skill:
    goal, *steps = (
        with_variables(t, values) for t in (member.workflow.goal, *member.workflow.steps)
    )
    general = Workflow(goal=goal, steps=tuple(steps))
    main = skill_markdown(name, description := " ".join(goal.split()), general.explain())
    files = {**member.skill.files, MAIN_FILE: main, FILE_NAME: general.to_bytes()}
    return replace(member.skill, description=description, files=files)


def _guide(first: Member, family: Mapping[Member, Values], name: str) -> Skill:
    """Return the general guide, with a table of the values that it was written for."""
    values = family[first]
    rows = [[f"{{{variable}}}" for variable in values], ["---"] * len(values)]
    rows += [[own[variable].replace("|", r"\|") for variable in values] for own in family.values()]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    cases = lexicon.phrases_like(first.skill.description)["cases"].format(names=", ".join(rows[0]))
    description = with_variables(first.skill.description, values)
    body = with_variables(
        first.body.replace(first.name, name) if name != first.name else first.body, values
    )
    fields = {"name": name, "description": description, **first.settings}
    main = render(fields, inert(f"{closed(body)}\n\n{cases}\n\n{table}\n"))
    return replace(
        first.skill, description=description, files={**first.skill.files, MAIN_FILE: main}
    )


def _named(family: Mapping[Member, Values]) -> str:
    return counted(len(next(iter(family.values()))), "value")
