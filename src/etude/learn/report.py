"""What a round of learning read, learned and refused."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, get_args

from etude.dsl.phrases import listed
from etude.episodes.reader import ReadReport
from etude.learn.facts import FactsFound
from etude.learn.judge import Judging, OutcomeVerdict
from etude.lifecycle.admission import Admission
from etude.llm.budget import Spent
from etude.llm.errors import ModelError, ModelUnavailable
from etude.skills.call_graph import pipeline_of
from etude.skills.skill import Evidence
from etude.store.arrivals import Arrival
from etude.synth.examples import NO_OUTCOME
from etude.text.lexicon import sounds_like_a_read
from etude.text.tokens import counted
from etude.tools.policy import Policy
from etude.verify.gate import ENOUGH_TASKS, more_tasks

MAX_LISTED = 20
MAX_UNLOCKS = 3

_ARRIVALS = {
    "new": "new",
    "extended": "longer than before",
    "known": "already stored",
    "forgotten": "forgotten",
    "expired": "past the retention period",
}


@dataclass
class Report:
    """Print it, or use `as_json`."""

    read: ReadReport = field(default_factory=ReadReport)
    episodes: Counter[Arrival] = field(default_factory=Counter)
    admissions: list[Admission] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    private: dict[str, str] = field(default_factory=dict)
    """By name, why each of the skills that are kept out of `skills/` is."""
    no_task: Counter[str] = field(default_factory=Counter)
    policy: Policy = field(default_factory=Policy)
    tools: set[str] = field(default_factory=set)
    judging: Judging = field(default_factory=Judging)
    facts: FactsFound = field(default_factory=FactsFound)
    spent: dict[str, Spent] = field(default_factory=dict)
    """On models, by purpose. In a dry run, an estimate of what would be."""
    stopped_by: ModelError | None = None
    failure: ModelError | None = None
    """Why no question got an answer, if some were asked and none did."""
    near_misses: list[str] = field(default_factory=list)
    """Lessons that lack evidence, or that newer runs contradict, each with its reason."""
    is_dry: bool = False

    @property
    def suggested_read_only(self) -> list[str]:
        """By their names alone, so a person must check them. Empty once a list is set."""
        likely = sorted(filter(sounds_like_a_read, self.tools))
        return [] if any(not self.policy.is_write(tool) for tool in self.tools) else likely

    def as_json(self) -> dict[str, object]:
        stop = self.stopped_by or self.failure
        return {
            "files": dict(self.read.files),
            "files_in_part": dict(self.read.files_in_part),
            "unchanged_files": self.read.unchanged,
            "episodes": dict(self.episodes),
            "problems": self.read.problems,
            "left_out": dict(self.read.left_out),
            "skills": [
                {
                    "name": admission.skill.name,
                    "state": admission.skill.state,
                    "change": admission.change,
                    **(admission.skill.evidence or Evidence()).model_dump(),
                }
                for admission in self.admissions
            ],
            "private": self.private,
            "refused": self._reasons(),
            "near_misses": self.near_misses,
            "unlocks": self._unlocks(),
            "suggested_read_only": self.suggested_read_only,
            "judged": {
                **{verdict: self.judging.verdicts[verdict] for verdict in get_args(OutcomeVerdict)},
                "unusable": len(self.judging.unusable),
                "waiting": self.judging.waiting,
            },
            "facts": asdict(self.facts),
            "model": {
                **asdict(sum(self.spent.values(), Spent())),
                "by_purpose": {purpose: asdict(spent) for purpose, spent in self.spent.items()},
                "stopped": stop and str(stop),
            },
            "dry_run": self.is_dry,
        }

    def __str__(self) -> str:
        sections = [self._reading(), self._skills(), self._private(), self._refused()]
        sections += [self._advice(), self._judged(), self.facts.lines(), self._cost(), self._stop()]
        return "\n\n".join(text for section in sections if (text := "\n".join(section)))

    def _reading(self) -> Iterator[str]:
        if self.episodes:
            whole = [counted(n, f"{format} file") for format, n in self.read.files.items()]
            partial = self.read.files_in_part.items()
            parts = [f"part of {counted(n, f'{format} file')}" for format, n in partial]
            files = ", ".join(whole + parts)
            kinds = ", ".join(f"{n:,} {_ARRIVALS[arrival]}" for arrival, n in self.episodes.items())
            total = counted(self.episodes.total(), "episode")
            yield f"Read {total}{files and ' from '}{files}: {kinds}."
        if unchanged := self.read.unchanged:
            yield f"Nothing new in {counted(unchanged, 'file')} that the library has read before."
        yield from (f"  Left out: {reason} ({n:,})" for reason, n in self.read.left_out.items())
        yield from _some([f"Could not read {problem}" for problem in self.read.problems])

    def _skills(self) -> Iterator[str]:
        changed = [a for a in self.admissions if a.change != "unchanged"]
        groups = {
            "Active": [a for a in changed if a.skill.state == "active"],
            "Candidates, not used yet": [
                a for a in changed if a.skill.state == "candidate" and a.change != "proposed"
            ],
            "Proposed changes to skills that a person edited (see `etude diff NAME`)": [
                a for a in changed if a.change == "proposed"
            ],
            "Retired, since the episodes no longer support them": [
                a for a in changed if a.skill.state == "retired"
            ],
        }
        width = max((len(a.skill.name) for a in changed), default=0)
        for heading, group in groups.items():
            if group:
                yield f"{heading}:"
                yield from _some([f"{a.skill.name:{width}}  {_standing(a)}" for a in group])
        if unchanged := len(self.admissions) - len(changed):
            yield f"{counted(unchanged, 'skill')} unchanged."
        elif not changed:
            yield "No skill was learned."

    def _private(self) -> Iterator[str]:
        changed = [a.skill.name for a in self.admissions if a.change in ("new", "revised")]
        if names := [name for name in changed if name in self.private]:
            yield "In the library but not in skills/, until more tasks or `etude approve NAME`:"
            yield from _some([f"{name}: {self.private[name]}" for name in names])

    def _refused(self) -> Iterator[str]:
        if reasons := self._reasons():
            yield "Not learned:"
            yield from _some(reasons)

    def _reasons(self) -> list[str]:
        counts = self.no_task.most_common()
        whole = [f"No whole task from {counted(runs, 'run')}: {reason}." for reason, runs in counts]
        reasons = whole + list(dict.fromkeys(self.refusals))
        return [r for r in reasons if not (self.stopped_by and r.startswith(str(self.stopped_by)))]

    def _judged(self) -> Iterator[str]:
        verdicts, unusable = self.judging.verdicts, self.judging.unusable
        if verdicts:
            kinds = ", ".join(f"{n:,} {verdict}" for verdict, n in verdicts.most_common())
            yield f"A model judged {counted(verdicts.total(), 'episode')} with no outcome: {kinds}."
        if unusable:
            yield f"No verdict on {counted(len(unusable), 'episode')}. {unusable[0]}"
        if waiting := self.judging.waiting:
            yield f"Still to be judged after this run: {counted(waiting, 'episode')}."

    def _cost(self) -> Iterator[str]:
        total = _amount(sum(self.spent.values(), Spent()))
        if self.is_dry and self.spent:
            yield f"A real run would cost about {total}. Tokens are estimated, on the high side."
        elif self.is_dry:
            yield "A real run would ask no model."
        elif self.spent:
            yield f"This run cost {total}."
        width = max(map(len, self.spent), default=0)
        if len(self.spent) > 1 or self.is_dry:
            yield from (f"  {why:{width}}  {_amount(spent)}" for why, spent in self.spent.items())

    def _stop(self) -> Iterator[str]:
        if self.stopped_by and self.is_dry:
            yield f"It would stop early, and the next would go on. {self.stopped_by}"
        elif self.stopped_by:
            yield f"Stopped early. {self.stopped_by}"
            yield "What was learned is stored. The next `etude learn` goes on from here."
        elif self.failure:
            yield str(self.failure)

    def _unlocks(self) -> list[str]:
        """Return what would save more, the likeliest gain first. Gains are counted in runs."""
        found = []
        if unknown := self.no_task[NO_OUTCOME]:
            runs = counted(unknown, "run")
            advice = (
                f"Outcomes for {runs}, which then teach writes too. Log them, or use --outcome."
            )
            found.append((unknown, advice))
        for skill in (a.skill for a in self.admissions if a.skill.form == "pipeline"):
            evidence, pipeline = skill.evidence or Evidence(), pipeline_of(skill)
            tasks = evidence.support
            barred = [tool for tool in pipeline.tools if not self.policy.allows(tool)]
            if skill.state == "active" and barred:
                advice = f"Allowing {listed(barred)} in may_write, for {skill.name}. Read it first."
                found.append((tasks, advice))
            elif skill.state == "candidate" and pipeline.request and 0 < tasks < ENOUGH_TASKS:
                more = counted(ENOUGH_TASKS - tasks, "more task")
                advice = f"{more} like those of {skill.name}, or `etude approve {skill.name}`."
                if evidence.lacks == more_tasks(tasks):
                    found.append((tasks, advice))
        return [advice for _, advice in sorted(found, key=lambda pair: -pair[0])[:MAX_UNLOCKS]]

    def _advice(self) -> Iterator[str]:
        if not self.suggested_read_only and (unlocks := self._unlocks()):
            yield "What would save more:"
            yield from _some(unlocks)
        if suggested := self.suggested_read_only:
            yield "Every tool counts as a write until read_only names it, so nothing is read ahead."
            yield "By their names, these tools only read. If that is so, run:"
            yield f"  etude learn --read-only {shlex.quote(','.join(suggested))}"
            yield "or set read_only in etude.toml, or pass it to Library()."


@dataclass(frozen=True)
class Learned:
    """A report as it is shown, which can come from another process."""

    text: str
    json: dict[str, Any]
    has_failed: bool = False
    seconds: float = 0

    @classmethod
    def of(cls, report: Report) -> "Learned":
        has_failed = isinstance(report.stopped_by, ModelUnavailable) or bool(report.failure)
        return cls(str(report), report.as_json(), has_failed)


def _amount(spent: Spent) -> str:
    calls = counted(spent.calls, "model call")
    return f"{calls}, {spent.input_tokens:,} tokens in and {spent.output_tokens:,} out"


def _standing(admission: Admission) -> str:
    evidence = admission.skill.evidence or Evidence()
    if admission.change == "withdrawn":
        return ""
    if evidence.lacks:
        return evidence.lacks
    if evidence.precision is None:
        return f"{admission.change}: {evidence.summary}"
    tasks = counted(evidence.support, "unseen task")
    where = {"environment": " in the environment", "recordings": ", replayed", None: ""}
    tasks += where[evidence.verified_by]
    return f"{admission.change}: precision {evidence.precision:.2f} on {tasks}"


def _some(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}".rstrip() for line in lines[:MAX_LISTED])
    if len(lines) > MAX_LISTED:
        yield f"  and {len(lines) - MAX_LISTED:,} more (--json lists them all)"
