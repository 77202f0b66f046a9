"""What an experiment found: each arm by itself, and against the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from etude.labs.experiments.run_log import Results, TrialEntry
from etude.statistics.intervals import Estimate, gain, mean, saving, share

METHODS = (
    "In brackets, 95% intervals: Wilson's for shares, Fay and Lumbard's for paired differences, "
    "and a paired bootstrap for the rest."
)


@dataclass(frozen=True)
class ArmResult:
    tasks: int
    solved: int
    calls: int
    calls_in_failures: int
    """An agent that gives up early looks cheap."""
    reused: int
    measures: dict[str, float]


@dataclass(frozen=True)
class ArmComparison:
    baseline: str
    success_gained: Estimate
    calls_saved: Estimate | None
    both_solved: int
    calls_saved_where_both_solved: Estimate | None
    tokens_saved_net: Estimate | None


@dataclass(frozen=True)
class ExperimentSummary:
    """Means are for one task."""

    total: ArmResult
    success: Estimate
    calls: Estimate | None
    calls_when_solved: Estimate | None
    calls_when_failed: Estimate | None
    tokens_net: Estimate | None
    learning_calls: int
    learning_tokens: int
    rounds_out_of_budget: int
    repairs: Estimate | None
    reuse: Estimate
    kinds: dict[str, ArmResult]
    comparison: ArmComparison | None


ResultTable = tuple[list[str], list[list[str]]]


def summarise(results: Mapping[str, Results]) -> dict[str, ExperimentSummary]:
    baseline = next(iter(results))
    return {
        name: _summary(
            arm, None if name == baseline else _compare(arm, results[baseline], baseline)
        )
        for name, arm in results.items()
    }


def _summary(arm: Results, comparison: ArmComparison | None) -> ExperimentSummary:
    trials = arm.trials
    kinds: dict[str, list[TrialEntry]] = {}
    for trial in trials:
        kinds.setdefault(trial.kind, []).append(trial)
    return ExperimentSummary(
        total=_tally(trials),
        success=share([trial.solved for trial in trials]),
        calls=mean([trial.calls for trial in trials]),
        calls_when_solved=mean([trial.calls for trial in trials if trial.solved]),
        calls_when_failed=mean([trial.calls for trial in trials if not trial.solved]),
        tokens_net=mean(_net_tokens(arm)),
        learning_calls=sum(study.calls for study in arm.studies),
        learning_tokens=sum(study.tokens for study in arm.studies),
        rounds_out_of_budget=sum(study.cut_short for study in arm.studies),
        repairs=mean([trial.repairs for trial in trials]),
        reuse=share([bool(trial.skills) for trial in trials]),
        kinds={kind: _tally(kinds[kind]) for kind in sorted(kinds)},
        comparison=comparison,
    )


def _tally(trials: Sequence[TrialEntry]) -> ArmResult:
    names = dict.fromkeys(name for trial in trials for name in trial.measures)
    return ArmResult(
        tasks=len(trials),
        solved=sum(trial.solved for trial in trials),
        calls=sum(trial.calls for trial in trials),
        calls_in_failures=sum(trial.calls for trial in trials if not trial.solved),
        reused=sum(bool(trial.skills) for trial in trials),
        measures={name: sum(trial.measures.get(name, 0) for trial in trials) for name in names},
    )


def _compare(ours: Results, theirs: Results, baseline: str) -> ArmComparison:
    solved = [[trial.solved for trial in arm.trials] for arm in (ours, theirs)]
    calls = [[trial.calls for trial in arm.trials] for arm in (ours, theirs)]
    both = [first and other for first, other in zip(*solved, strict=True)]
    return ArmComparison(
        baseline=baseline,
        success_gained=gain(*solved),
        calls_saved=saving(*calls),
        both_solved=sum(both),
        calls_saved_where_both_solved=saving(*(list(compress(arm, both)) for arm in calls)),
        tokens_saved_net=saving(_net_tokens(ours), _net_tokens(theirs)),
    )


def _net_tokens(arm: Results) -> list[float]:
    """Return each task's tokens, with an equal part of the learning."""
    learning = sum(study.tokens for study in arm.studies) / len(arm.trials)
    return [trial.tokens + learning for trial in arm.trials]


def tables(summaries: Mapping[str, ExperimentSummary]) -> list[ResultTable]:
    """Return headings and rows, with a column for each arm."""
    columns = [dict(_cells(summary)) for summary in summaries.values()]
    labels = dict.fromkeys(label for column in reversed(columns) for label in column)
    rows = [[label, *(column.get(label, "") for column in columns)] for label in labels]
    kinds = next(iter(summaries.values())).kinds
    by_kind = [
        [kind or "(none)", *(_brief(s.kinds[kind]) for s in summaries.values())] for kind in kinds
    ]
    found = [(["", *summaries], rows), (["Solved, by kind", *summaries], by_kind)]
    return found if len(kinds) > 1 else found[:1]


def _cells(arm: ExperimentSummary) -> Iterator[tuple[str, str]]:
    yield "Solved", f"{arm.total.solved} of {arm.total.tasks}"
    yield "Success", _shown(arm.success, ".0%")
    yield "Model calls a task", _shown(arm.calls, ".1f")
    yield "  when solved", _shown(arm.calls_when_solved, ".1f")
    yield "  when not", _shown(arm.calls_when_failed, ".1f")
    yield "Tokens a task, with learning", _shown(arm.tokens_net, ",.0f")
    yield "Calls spent on learning", f"{arm.learning_calls:,}"
    yield "Tokens spent on learning", f"{arm.learning_tokens:,}"
    if arm.rounds_out_of_budget:
        yield "Rounds of it out of budget", str(arm.rounds_out_of_budget)
    yield "Repairs a task", _shown(arm.repairs, ".2f")
    yield "Tasks that reused a skill", _shown(arm.reuse, ".0%")
    for name, total in arm.total.measures.items():
        yield f"Total {name.replace('_', ' ')}", f"{total:,.10g}"
    if against := arm.comparison:
        yield f"Against {against.baseline}:", ""
        yield "  success gained", _shown(against.success_gained, "+.0%")
        yield "  calls saved", _shown(against.calls_saved, ".0%")
        yield "  tasks that both solved", str(against.both_solved)
        yield "  calls saved on those", _shown(against.calls_saved_where_both_solved, ".0%")
        yield "  tokens saved, net", _shown(against.tokens_saved_net, ".0%")


def _brief(tally: ArmResult) -> str:
    return f"{tally.solved} of {tally.tasks}, {tally.calls:,} calls"


def _shown(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return "-"
    value = format(estimate.value, style)
    if estimate.interval is None or estimate.interval[0] == estimate.interval[1]:
        return value
    low, high = (format(end, style).rstrip("%") for end in estimate.interval)
    return f"{value} [{low}, {high}]"
