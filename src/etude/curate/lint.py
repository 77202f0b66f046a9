"""Faults in skills: what breaks the standard, and what keeps an agent from using them well."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Literal

from etude.curate.callers import misfits
from etude.curate.links import broken_links, holds
from etude.curate.similarity.neighbours import NeighbourIndex, jaccard
from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.recall.terms import terms, words_in
from etude.runtime.sandbox.linker import Catalogue
from etude.skills.call_graph import calls_among, cycle_in, cycle_message, pipeline_of
from etude.skills.discovery import folder_name, skill_folder_of, skill_folders
from etude.skills.folder import as_skill, read_contents
from etude.skills.front_matter import SkillDocument, parse_front_matter
from etude.skills.pipeline_faults import faults_in
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE, faults
from etude.text import lexicon

LintRule = Literal[
    "unreadable", "standard", "link", "vague", "long", "duplicate", "call", "pipeline", "drift"
]
ERRORS: frozenset[LintRule] = frozenset({"unreadable", "standard", "link", "call", "pipeline"})

# The standard advises under 500 lines and 5,000 tokens, and a token is about four bytes.
MAX_LINES = 500
MAX_BYTES = 20_000

# Shares of terms in common.
ALIKE_TEXT = 0.6
ALIKE_DESCRIPTION = 0.7
COPY = 0.95
DWELLS = 3  # times as often as another skill, that one uses a word of its name

_EMPTY_WORDS = terms(lexicon.text("guides.vague"))


@dataclass(frozen=True)
class LintFinding:
    skill: str
    """Its name in a library, or its folder."""
    rule: LintRule
    message: str

    @property
    def level(self) -> Literal["error", "warning"]:
        return "error" if self.rule in ERRORS else "warning"


@dataclass
class LintReport:
    checked: int = 0
    findings: list[LintFinding] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _SkillTerms:
    location: str
    name_terms: Counter[str]
    description_terms: Counter[str]
    terms: Counter[str]
    place: tuple[tuple[str, str], ...]
    """Its scope, sorted."""
    is_generated: bool


def lint_skills(skills: Sequence[Skill], progress: Progress = silently) -> LintReport:
    files = {skill.name: skill.files for skill in skills}

    def beside(place: str, path: str) -> bool:
        name, _, rest = path.partition("/")
        return name in files and holds(files[name], rest or ".")

    return _lint(((skill.name, skill) for skill in skills), len(skills), beside, progress)


def lint_folders(paths: Iterable[Path], library: Path, progress: Progress = silently) -> LintReport:
    """Check the skill folders at or below these paths. No library is opened."""
    folders: dict[Path, Path] = {}
    refused: list[LintFinding] = []
    for path in map(Path.expanduser, paths):
        root = skill_folder_of(path)
        reasons: list[str] = []
        found = list(skill_folders(root, library.resolve(), reasons)) if root.is_dir() else []
        if not found and not reasons:
            cause = f"has no {MAIN_FILE} in or below it" if path.exists() else "does not exist"
            raise EtudeError(f"{path} {cause}. Name a skill's folder, or a folder of those.")
        folders |= {folder.resolve(): folder for folder in found}
        refused += [LintFinding(str(path), "unreadable", reason) for reason in reasons]
    skills = ((str(folder), _read(folder)) for folder in folders.values())
    report = _lint(skills, len(folders), _on_disk, progress)
    report.findings += refused
    return report


def _read(folder: Path) -> Skill | EtudeError:
    try:
        return as_skill(folder_name(folder), read_contents(folder), folder)[0]
    except EtudeError as error:
        return error


def _on_disk(place: str, path: str) -> bool:
    return os.path.lexists(Path(place, "..", path))


def _lint(
    skills: Iterable[tuple[str, Skill | EtudeError]],
    count: int,
    beside: Callable[[str, str], bool],
    progress: Progress,
) -> LintReport:
    findings: list[LintFinding] = []
    compared: list[_SkillTerms] = []
    called: dict[str, Skill] = {}
    for done, (place, skill) in enumerate(skills):
        progress("Checking skills", done, count)
        if isinstance(skill, EtudeError):
            findings.append(LintFinding(place, "unreadable", str(skill)))
            continue
        document = parse_front_matter(skill.files[MAIN_FILE], f"{place}/{MAIN_FILE}")
        checks: dict[LintRule, Iterable[str]] = {
            "standard": faults(skill.name, document),
            "link": broken_links(skill.files, partial(beside, place)),
            "vague": () if skill.form == "strategy" else _vagueness(skill.name, document),
            "long": _excess(document.body),
            "pipeline": map(str, faults_in(pipeline_of(skill))) if skill.form == "pipeline" else (),
        }
        findings += [LintFinding(place, rule, text) for rule in checks for text in checks[rule]]
        texts = skill.name, skill.description, f"{skill.description}\n{document.body}"
        name, description, whole = map(terms, texts)
        scope, is_generated = tuple(sorted(skill.scope.items())), skill.form != "guide"
        compared.append(_SkillTerms(place, name, description, whole, scope, is_generated))
        if skill.form in ("program", "pipeline"):
            called[place] = skill
    findings += [*_wrong_calls(called), *_duplicates(compared)]
    return LintReport(count, sorted(findings, key=lambda finding: finding.skill))


def _duplicates(skills: Sequence[_SkillTerms]) -> Iterator[LintFinding]:
    """Yield a finding for each skill that repeats one with a shorter name, as a copy does."""
    skills = sorted(skills, key=lambda skill: (len(skill.location), skill.location))
    index, rank = NeighbourIndex(skills), {skill: at for at, skill in enumerate(skills)}
    originals: dict[int, int] = {}
    for skill in skills:
        # Skills of separate scopes never meet, so each looks in its own and in the wider ones.
        sizes = range(len(skill.place) + 1)
        scopes = [labels for size in sizes for labels in combinations(skill.place, size)]
        for other in index.neighbours(skill, places=scopes):
            original, copy = sorted((rank[skill], rank[other]))
            if original < originals.get(copy, copy) and _is_duplicate(skill, other):
                originals[copy] = original
    advice = "Merge them, or say in each description when it is the one to use"
    for copy, original in originals.items():
        message = f"it is nearly the same as {skills[original].location}. {advice}"
        yield LintFinding(skills[copy].location, "duplicate", message)


def _is_duplicate(left: _SkillTerms, right: _SkillTerms) -> bool:
    in_text = jaccard(left.terms.keys(), right.terms.keys())
    # Etude words all strategies and pipelines alike, so among them only a copy counts.
    if in_text >= COPY or (left.is_generated and right.is_generated):
        return in_text >= COPY
    in_description = jaccard(left.description_terms.keys(), right.description_terms.keys())
    if in_text < ALIKE_TEXT and in_description < ALIKE_DESCRIPTION:
        return False
    # Siblings made from one template, such as one for AWS and one for Azure, are not copies.
    return not (_has_own_subject(left, right) and _has_own_subject(right, left))


def _has_own_subject(skill: _SkillTerms, other: _SkillTerms) -> bool:
    """Return whether its name has a word that it dwells on, and the other hardly mentions."""
    described = skill.description_terms.keys() - other.description_terms.keys()
    return any(
        term in described or skill.terms[term] > DWELLS * max(other.terms[term], 1)
        for term in skill.name_terms.keys() - other.name_terms.keys()
    )


def _wrong_calls(skills: dict[str, Skill]) -> Iterator[LintFinding]:
    catalogue, graph = Catalogue(skills.values()), calls_among(skills.values())
    for place, skill in skills.items():
        if chain := cycle_in(graph, skill.name):
            yield LintFinding(place, "call", cycle_message(chain))
        elif graph[skill.name] and skill.form == "program":
            yield from (LintFinding(place, "call", fault) for fault in misfits(skill, catalogue))


def _vagueness(name: str, document: SkillDocument) -> Iterator[str]:
    if not (description := document.text("description")):
        return  # which the standard's rules report
    telling = terms(description).keys() - _EMPTY_WORDS.keys()
    advice = "Say what the skill does, and when to use it"
    if sum(map(words_in, telling)) < 3:
        yield f"its description, {description[:80]!r}, says too little. {advice}"
    elif not telling - terms(name).keys():
        yield f"its description, {description[:80]!r}, only repeats its name. {advice}"


def _excess(body: str) -> Iterator[str]:
    lines, size = len(body.strip().splitlines()), len(body.encode())
    advice = "Move the detail into files that it links to"
    if lines > MAX_LINES:
        yield f"its body has {lines:,} lines, and {MAX_LINES} are advised at most. {advice}"
    elif size > MAX_BYTES:
        tokens, advised = round(size // 4, -2), MAX_BYTES // 4
        yield f"its body has about {tokens:,} tokens, and {advised:,} are advised at most. {advice}"
