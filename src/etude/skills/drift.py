"""Where a skill's texts have drifted apart: `SKILL.md` and the file that runs, or a strategy's own.

A `SKILL.md` that tells the steps in Etude's words is aligned with a fresh telling, line by line.
In any other, only the numbers can be checked.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

from etude.dsl.phrases import listed
from etude.skills.call_graph import pipeline_of
from etude.skills.explanation import IsWrite, in_words
from etude.skills.front_matter import SkillDocument, parse_front_matter, render
from etude.skills.inert import inert
from etude.skills.pipeline import exprs_in
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE, MAX_LENGTHS
from etude.skills.strategy import Strategy, strategy_in
from etude.text.lexicon import GRAMMAR
from etude.text.stemming import uninflected
from etude.text.tokens import words
from etude.text.values import to_number

MIN_SHARE_TOLD = 0.5
"""Of the lines of a telling, which `SKILL.md` must have to count as one."""
MIN_LIKENESS = 0.7
"""For a line to count as a changed copy of another."""
MAX_LINES = 1000
"""Of a `SKILL.md` that is aligned, which takes quadratic time."""

_LIST_ITEM = re.compile(r"\s*(?:[-*]|\d+\.) ")
_NUMBER = re.compile(r"(?<![A-Za-z\d.])\d+(?:,\d{3})*(?:\.\d+)?")


@dataclass(frozen=True)
class _Alignment:
    """`SKILL.md` beside a fresh telling."""

    untrue: list[str]
    """The lines that read as steps, and that the telling lacks."""
    untold: list[str]
    body: str
    """With the telling in the place of those lines. A person's other lines stay."""


def drift_in(skill: Skill, is_write: IsWrite, origin: Skill | None = None) -> list[str]:
    """Return a sentence for each way in which a person's skill says one thing and does another.

    `origin` is the version before any edit, which shows what a strategy's texts had in common.
    """
    if skill.author != PERSON or skill.form in ("guide", "program"):
        return []
    document, file = _document(skill), f"{skill.form}.json"
    found: list[str] = []
    if aligned := _align(document.body, _telling(skill, is_write)):
        if aligned.untrue or aligned.untold:
            found.append(_disagreement(aligned, file))
    elif skill.form == "pipeline":
        found += _other_numbers(skill, document)
    if origin and skill.form == origin.form == "strategy":
        found += _strategy_drift(skill, origin)
    return found


def advice_on_drift(skill: Skill) -> str:
    return (
        f"Etude follows {skill.form}.json. Make them agree, or have its own lines in {MAIN_FILE} "
        f"rewritten with `etude edit {skill.name} --retell`."
    )


def retold(skill: Skill, is_write: IsWrite, origin: Skill) -> Skill:
    """Return the skill with Etude's own lines in `SKILL.md` told afresh from the file that runs.

    Where `SKILL.md` quotes the words that a strategy had in `origin`, it gets the new ones.
    """
    if skill.form in ("guide", "program"):
        return skill
    document = _document(skill)
    body, description = document.body, document.text("description")
    known = _telling(origin, is_write)
    if aligned := _align(body, _telling(skill, is_write), known):
        body = aligned.body
    if skill.form == origin.form == "strategy":
        old, new = (inert(strategy_in(side).words) for side in (origin, skill))
        body, description = (_requoted(text, old, new) for text in (body, description))
    if description != document.text("description"):
        description = description[: MAX_LENGTHS["description"]]
        content = render({**document.fields, "description": description}, body)
        return replace(skill, description=description, files={**skill.files, MAIN_FILE: content})
    if body.splitlines() == document.body.splitlines():
        return skill
    content = skill.files[MAIN_FILE]
    ending = "\r\n" if b"\r\n" in content else "\n"
    front = content.decode().splitlines()[: -len(document.body.splitlines())]
    content = "".join(line + ending for line in [*front, *body.splitlines()]).encode()
    return replace(skill, files={**skill.files, MAIN_FILE: content})


def _requoted(text: str, old: str, new: str) -> str:
    return text if new in text and old in new else text.replace(old, new)


def _document(skill: Skill) -> SkillDocument:
    return parse_front_matter(skill.files[MAIN_FILE], f"{skill.name}/{MAIN_FILE}")


def _telling(skill: Skill, is_write: IsWrite) -> list[str]:
    """Return the lines in which Etude tells what a skill's own file says."""
    if skill.form != "strategy":
        return inert(in_words(skill, is_write)).splitlines()
    parts = "\n".join(f"- {label.capitalize()}: {text}" for label, text in strategy_in(skill).parts)
    return inert(parts).splitlines()


def _plain(line: str) -> str:
    """Return a line without what may differ harmlessly: spaces, and the mark of a write."""
    return " ".join(line.replace("**Write:** call", "Call").split())


def _align(body: str, told: Sequence[str], known: Sequence[str] = ()) -> _Alignment | None:
    """Return how a body differs from a telling, or None if it is a person's own text.

    The lines of an earlier telling, `known`, also show it to be Etude's.
    """
    lines = body.splitlines()
    if len(lines) > MAX_LINES:
        return None
    written, fresh = [_plain(line) for line in lines], [_plain(line) for line in told]
    earlier = [_plain(line) for line in known]
    if not any(_is_mostly_in(telling, written) for telling in (fresh, earlier)):
        return None
    claims = _claims(lines, {*fresh, *earlier} - {""}, list(set(fresh) - set(written)))
    start, end = min(claims, default=0), max(claims, default=-1) + 1
    untrue: list[str] = []
    untold: list[str] = []
    middle: list[str] = []
    matcher = SequenceMatcher(None, written[start:end], fresh, autojunk=False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        span = range(start + i, start + i_end)
        if tag == "equal":
            middle += [lines[at] for at in span]
            continue
        untrue += [written[at] for at in span if at in claims]
        untold += filter(None, fresh[j:j_end])
        middle += [*told[j:j_end], *(lines[at] for at in span if at not in claims)]
    return _Alignment(untrue, untold, "\n".join([*lines[:start], *middle, *lines[end:], ""]))


def _is_mostly_in(telling: Sequence[str], written: Sequence[str]) -> bool:
    said = set(filter(None, telling))
    return bool(said) and len(said.intersection(written)) >= MIN_SHARE_TOLD * len(said)


def _claims(lines: Sequence[str], told: set[str], untold: list[str]) -> set[int]:
    """Return the places of the lines that are Etude's, changed or not, or in a list with one."""
    places = {
        at
        for at, line in enumerate(map(_plain, lines))
        if line in told or (line and get_close_matches(line, untold, 1, MIN_LIKENESS))
    }
    items = [at for at, line in enumerate(lines) if _LIST_ITEM.match(line)]
    for step, in_order in ((-1, items), (1, items[::-1])):
        for at in in_order:
            if at + step in places:
                places.add(at)
    return places


def _disagreement(aligned: _Alignment, file: str) -> str:
    if aligned.untrue and aligned.untold:
        said = aligned.untrue[0]
        (done,) = get_close_matches(said, aligned.untold, 1, 0)
        return f"{MAIN_FILE} says {_quoted(said)}, but {file} has {_quoted(done)}"
    if aligned.untrue:
        return f"{MAIN_FILE} says {_quoted(aligned.untrue[0])}, which {file} does not do"
    return f"{file} has {_quoted(aligned.untold[0])}, which {MAIN_FILE} does not say"


def _quoted(line: str) -> str:
    return f"“{line.removeprefix('- ').replace('`', '').rstrip(':'):.200}”"


def _other_numbers(skill: Skill, document: SkillDocument) -> Iterator[str]:
    """Yield each threshold of which the text gives no bound, if it has a number from nowhere."""
    text = _LIST_ITEM.sub(" ", f"{document.description}\n{document.body}")
    said = {to_number(number): number for number in _NUMBER.findall(text)}
    known = set(map(to_number, _NUMBER.findall(skill.files["pipeline.json"].decode("latin-1"))))
    strays = [number for value, number in said.items() if value not in known]
    guards = (part for part in exprs_in(pipeline_of(skill).steps) if part.op == "above")
    for low, high in dict.fromkeys(guard.args[1:] for guard in guards):
        if strays and {to_number(low), to_number(high)}.isdisjoint(said):
            yield f"{MAIN_FILE} says {strays[0]}, but pipeline.json goes by {low} and {high}"


def _strategy_drift(skill: Skill, origin: Skill) -> Iterator[str]:
    now, then = strategy_in(skill), strategy_in(origin)
    if unsaid := sorted(_unsaid(now) - _unsaid(then)):
        quoted = listed([f"“{word}”" for word in unsaid[:3]])
        yield f"its `do` says {quoted}, but a prompt gets its `words`, which do not"
    if _quotes_its_words(origin) and not _quotes_its_words(skill):
        yield f"{MAIN_FILE} no longer says what a prompt gets: {_quoted(now.words)}"


def _unsaid(strategy: Strategy) -> set[str]:
    """Return the telling words of its action that its whole wording lacks."""
    said = set(map(uninflected, words(strategy.words)))
    return {word for word in words(strategy.do) if uninflected(word) not in said} - GRAMMAR


def _quotes_its_words(skill: Skill) -> bool:
    document = _document(skill)
    return _plain(inert(strategy_in(skill).words)) in _plain(document.description + document.body)
