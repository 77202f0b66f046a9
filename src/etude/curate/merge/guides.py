"""Writing one guide of several. The keeper's own text is untouched, and the rest follows it.

What a guide adds stands in `SKILL.md` if it is short, and otherwise in a file that is read on
demand. With a model, prose may give way to a few points, but only where code finds nothing lost.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, Field

from etude.curate.inventory import APPENDIX, Member
from etude.curate.merge.blocks import MarkdownBlock, blocks_of, closed
from etude.curate.plan import CurationPlan
from etude.curate.similarity.differences import Difference
from etude.curate.similarity.statements import missing_from, specifics_in
from etude.curate.similarity.units import ComparedText
from etude.dsl.phrases import listed
from etude.learn.prose_risks import risks_in_prose
from etude.lifecycle.curation import CURATION
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.recall.terms import terms
from etude.skills.body import Phrase
from etude.skills.folder import Contents, as_skill
from etude.skills.inert import inert
from etude.skills.sanitise import disarm, is_loaded
from etude.skills.skill import PERSON, Evidence, Skill
from etude.skills.standard import MAIN_FILE, standard_name
from etude.text import lexicon
from etude.text.tokens import estimate_tokens

FOLDER = "references/merged"
INLINE = 600  # characters
MAX_POINTS, MAX_POINT = 8, 300
MAX_TOPICS = 5
RESTATED = 0.8  # the share of a warning's words


class Additions(BaseModel):
    additions: list[Phrase] = Field(max_length=MAX_POINTS)


@dataclass(frozen=True)
class Folded:
    skill: Skill
    """With version 0, unless the keeper has it all already."""
    reason: str


def packaging(member: Member, other: Member) -> Iterator[Difference]:
    """Yield how two guides differ outside their text, in ways that one folder cannot hold."""
    for field in sorted(member.settings.keys() | other.settings.keys()):
        if member.settings.get(field) != other.settings.get(field):
            yield Difference(f"another `{field}`")
    for path in sorted((member.skill.files.keys() | other.skill.files.keys()) - {MAIN_FILE}):
        sides = [(s.files.get(path), path in s.executables) for s in (member.skill, other.skill)]
        is_in_both = all(content is not None for content, _ in sides)
        if sides[0] != sides[1] and (is_in_both or is_loaded(path)):
            yield Difference(f"another {path}")


def obstacles(keeper: Member, member: Member) -> Iterator[Difference]:
    """Yield why this guide's text cannot move into the keeper."""
    if APPENDIX in member.document.body:
        yield Difference("it holds guides that were merged into it")
    own = "".join(block.text for block in _new(member, {block.key for block in keeper.blocks}))
    if inert(own) != own:
        yield Difference("another command that runs on loading")
    if len(member.skill.files) > 1 and f"{member.name}/" in own:
        yield Difference("it refers to its own folder by name")
    if member.origin != keeper.origin and not is_held(member, keeper):
        yield Difference("only one of them was written by a person, or came from episodes")


def is_held(member: Member, keeper: Member) -> bool:
    """Return whether the keeper has every block and file of this guide, and its description too."""
    has_files = member.skill.files.keys() <= keeper.skill.files.keys()
    is_described = member.reading.description.key == keeper.reading.description.key
    if not (has_files and is_described) or _new(member, {block.key for block in keeper.blocks}):
        return False
    return terms(_title(member)).keys() <= keeper.terms.keys() | terms(member.name).keys()


def variants_in(keeper: Member) -> list[ComparedText]:
    """Return the texts that earlier merges brought. A newcomer must agree with those too."""
    files = keeper.skill.files
    texts = [files[path].decode(errors="replace") for path in files if path.startswith(FOLDER)]
    texts += re.split(r"(?m)^### .*", keeper.document.body.partition(APPENDIX)[2])[1:]
    return [ComparedText("", blocks_of(text)) for text in texts]


def folded(plan: CurationPlan, keeper: Member, members: Sequence[Member]) -> Folded:
    """Return the keeper with what the others add, or raise EtudeError past a skill's limits."""
    adding = [member for member in members if not is_held(member, keeper)]
    if not adding:
        return Folded(keeper.skill, "it already holds every line and file of theirs")
    skills = [member.skill for member in (*adding, keeper)]
    files = {path: content for skill in skills for path, content in skill.files.items()}
    executables = frozenset().union(*(skill.executables for skill in skills))
    # A model's words make it no longer a person's text, which an export would disarm.
    appendix = _Appendix(plan, keeper, files, may_ask=not any(disarm(s)[1] for s in skills))
    parts = (
        [] if APPENDIX in keeper.document.body else [APPENDIX, appendix.phrases["variants_heading"]]
    )
    files[MAIN_FILE] = _extended(keeper, "\n\n".join([*parts, *map(appendix.entry, adding)]))
    as_skill(keeper.name, Contents(files, executables), Path(keeper.name))
    reason, author = "every distinct line and file is kept", keeper.skill.author
    if appendix.condensed:
        reason = f"a model condensed {appendix.condensed}, and no code, name or number is lost"
    if appendix.condensed or author != PERSON:
        author = CURATION
    summary = f"Takes the place of {listed([member.name for member in members])}: {reason}."
    skill = replace(keeper.skill, files=files, executables=executables, version=0)
    return Folded(replace(skill, author=author, evidence=Evidence(summary=summary)), reason)


class _Appendix:
    def __init__(
        self, plan: CurationPlan, keeper: Member, files: dict[str, bytes], may_ask: bool
    ) -> None:
        self._plan, self._keeper, self._files, self._may_ask = plan, keeper, files, may_ask
        self._held = {block.key for block in keeper.blocks}
        self.phrases = lexicon.phrases_like(keeper.skill.description)
        self.condensed = 0

    def entry(self, member: Member) -> str:
        """Return what this guide adds. Where that is long, it goes into one more of the files."""
        keeper, new = self._keeper, _new(member, self._held)
        parts = [f"### {inert(_title(member)) or member.name}"]
        if member.reading.description.key != keeper.reading.description.key:
            parts.append(inert(member.reading.description.text))
        if sum(len(block.text) for block in new) <= INLINE:
            self._held |= {block.key for block in new}
            return "\n\n".join(filter(None, [*parts, _inline(new)]))
        sections = _sections(member, {block.key for block in keeper.blocks})
        if self._may_ask and (points := _points(self._plan, keeper, member)) is not None:
            self.condensed += 1
            parts.append(points)
            sections = _not_restated(sections, f"{keeper.body}\n\n{points}")
        if sections:
            path = _free_path(member.name, self._files)
            text = "".join(block.text for section in sections for block in section).strip("\n")
            self._files[path] = (
                f"{self.phrases['variant_notice'].format(keeper.name)}\n\n{text}\n".encode()
            )
            # An agent opens the file only if it can tell that its case is there.
            heads = (section[0] for section in sections if section[0].is_heading)
            topics = [b.lines[0].text for b in heads if b.key not in self._held and not b.is_title]
            topics.sort(key=lambda topic: -len(terms(topic).keys() - keeper.terms.keys()))
            about = f" ({inert('; '.join(topics[:MAX_TOPICS]))})" if topics else ""
            parts.append(f"{self.phrases['variants_more']} [{path}]({quote(path)}){about}")
        return "\n\n".join(filter(None, parts))


def fits(models: Models, *members: Member) -> bool:
    """Return whether a model may be shown all of them. It never rules on a part."""
    return sum(estimate_tokens(member.text) for member in members) <= models.prompt_tokens


def _title(member: Member) -> str:
    return next((block.lines[0].text for block in member.blocks[:1] if block.is_title), "")


def _new(member: Member, held: set[tuple[str, ...]]) -> list[MarkdownBlock]:
    return [block for block in member.blocks if not block.is_title and block.key not in held]


def _inline(blocks: Sequence[MarkdownBlock]) -> str:
    """Return the blocks as text under the variant's heading, their own headings made lead-ins."""
    parts: list[str] = []
    for section, group in groupby(blocks, lambda block: block.section):
        own = list(group)
        title = own[0].lines[0].text if own[0].is_heading else section.capitalize()
        text = "".join(block.text for block in own if not block.is_heading).strip("\n")
        parts += filter(None, [title and f"**{title}**", closed(text)])
    return "\n\n".join(parts)


def _sections(member: Member, held: set[tuple[str, ...]]) -> list[list[MarkdownBlock]]:
    """Return each section that has anything new, whole, so that it can be read alone."""
    sections: list[list[MarkdownBlock]] = []
    for block in member.blocks:
        if not sections or (block.is_heading and not sections[-1][-1].is_heading):
            sections.append([])
        sections[-1].append(block)
    return [part for part in sections if any(b.key not in held and not b.is_title for b in part)]


def _points(plan: CurationPlan, keeper: Member, member: Member) -> str | None:
    both = f"{keeper.text}\n{member.text}"

    def listing(reply: Additions) -> str:
        return "\n".join(f"- {' '.join(point.split())}" for point in reply.additions)

    def check(reply: Additions) -> str | None:
        if any(len(point) > MAX_POINT for point in reply.additions):
            return f"a point is longer than {MAX_POINT} characters"
        lines = [line for block in blocks_of(listing(reply)) for line in block.lines]
        known = {risk.kind for risk in risks_in_prose(both)}
        new = [risk.sign for risk in risks_in_prose(listing(reply)) if risk.kind not in known]
        new += missing_from(both, specifics_in(lines))
        return f"neither guide has these: {', '.join(sorted(new))}" if new else None

    if not (plan.can_ask and fits(plan.models, keeper, member)):
        return None
    data, sources = {"first": keeper.text, "second": member.text}, keeper.sources | member.sources
    question = Question("merge", "learner", data, Additions, check, sources=sources)
    reply = plan.asking(lambda models: models.ask(question))
    return None if reply is None else inert(plan.store.redactor().text(listing(reply)))


def _not_restated(sections: Sequence[list[MarkdownBlock]], kept: str) -> list[list[MarkdownBlock]]:
    """Return the sections with a command, name, number, warning or condition that `kept` lacks."""
    said = [unit.said for unit in ComparedText("", blocks_of(kept)).units.values()]

    def is_lost(section: list[MarkdownBlock]) -> bool:
        if missing_from(kept, specifics_in(line for block in section for line in block.lines)):
            return True
        units = (unit for unit in ComparedText("", section).units.values() if unit.kind != "code")
        return any(
            not any(
                (restated.is_negative, restated.limits) == (unit.said.is_negative, unit.said.limits)
                and len(restated.words & unit.said.words) >= RESTATED * len(unit.said.words)
                for restated in said
            )
            for unit in units
            if unit.is_denied or unit.said.is_negative or unit.said.limits
        )

    return list(filter(is_lost, sections))


def _free_path(name: str, files: dict[str, bytes]) -> str:
    stem = standard_name(name)
    while (path := f"{FOLDER}/{stem}.md") in files or is_loaded(path):
        stem += "-2"
    return path


def _extended(keeper: Member, appendix: str) -> bytes:
    content, body = keeper.skill.files[MAIN_FILE], keeper.document.body
    added = f"{closed(body).removeprefix(body.rstrip())}\n\n{appendix}\n"
    return (
        content.rstrip() + (added.replace("\n", "\r\n") if b"\r\n" in content else added).encode()
    )
