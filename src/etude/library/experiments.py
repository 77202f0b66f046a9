"""Running an experiment that compares ways of learning, and reporting on one."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from etude.episodes.episode import Scope
from etude.episodes.intake import episodes_from, in_scope
from etude.episodes.reader import ReadReport
from etude.labs.experiments.plot import learning_curves
from etude.labs.experiments.results import results_in
from etude.labs.experiments.run_log import Results
from etude.labs.experiments.summary import METHODS, summarise, tables
from etude.location import resolved
from etude.progress import Progress
from etude.tools.environment import load_environment

PLOT = "curves.svg"


@dataclass(frozen=True)
class ExperimentReport:
    tasks: int
    arms: dict[str, object]
    """By name, each arm's figures."""
    tables: Sequence[tuple[Sequence[str], Sequence[Sequence[str]]]]
    """The headings and rows of each."""
    curves: str
    """As SVG, with every name escaped."""
    methods: str = METHODS


def compare_arms(
    environment: str,
    arms: list[str],
    folder: Path,
    progress: Progress,
    warn: Callable[[str], None],
    *,
    model: str | None,
    tasks: int | None,
    every: int,
    logs: list[str],
    library: str | None,
    calls: int | None,
    seed: int,
    scope: Scope,
) -> Mapping[str, Results]:
    """Run or resume an experiment, by default with the built-in arms, and return its results."""
    from etude.labs.experiments.arms import BUILT_IN, arms_named  # The learners are slow to import
    from etude.labs.experiments.runner import Experiment, run_experiment

    chosen, world = arms_named(arms or [*BUILT_IN]), load_environment(environment)
    read = ReadReport()
    episodes = list(in_scope(episodes_from(logs, read), scope))
    for problem in read.problems:
        warn(problem)
    planned = Experiment(
        world,
        world.tasks(tasks),
        chosen,
        folder,
        model=model,
        every=every,
        logs=episodes,
        library=library and resolved(library),
        calls=calls,
        seed=seed,
        scope=scope,
    )
    return run_experiment(planned, progress)


def save_report(results: Mapping[str, Results], folder: Path) -> ExperimentReport:
    """Leave the figures and their plot in the experiment's folder, and return them."""
    report = _report(results)
    figures = {"arms": report.arms, "plot": str(folder / PLOT)}
    (folder / PLOT).write_text(report.curves, encoding="utf-8")
    (folder / "report.json").write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    return report


def report_in(folder: Path) -> ExperimentReport | None:
    """Return the report of the experiment in a folder as far as it has got, if it has begun."""
    results = results_in(folder)
    return _report(results) if results else None


def _report(results: Mapping[str, Results]) -> ExperimentReport:
    summaries = summarise(results)
    return ExperimentReport(
        max(len(arm.trials) for arm in results.values()),
        {name: asdict(summary) for name, summary in summaries.items()},
        list(tables(summaries)),
        learning_curves(results),
    )
