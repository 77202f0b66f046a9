"""`etude experiment`."""

import json
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import JsonOption, ModelOption, ScopeOption, parse_scope
from etude.cli.output import printable, progress_bar, say, say_json, say_table
from etude.location import resolved

if TYPE_CHECKING:
    from etude.episodes.episode import Episode
    from etude.labs.experiments.run_log import Results

commands = typer.Typer()


@commands.command()
def experiment(
    environment: Annotated[str, typer.Argument(help="As module:object, or file.py:object.")],
    arms: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help="Of react, pipelines, ice and .toml files of arms. The first is the baseline.",
            show_default="react,pipelines,ice",
        ),
    ] = None,
    model: ModelOption = None,
    tasks: Annotated[int | None, typer.Option(min=1, help="Only the first so many tasks.")] = None,
    every: Annotated[
        int, typer.Option(min=0, help="Tasks between rounds of learning; 0 for no rounds.")
    ] = 10,
    logs: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Logs that each arm learns from first. Repeatable."),
    ] = None,
    library: Annotated[
        str | None, typer.Option(help="Start each arm from a copy of this library.")
    ] = None,
    calls: Annotated[int | None, typer.Option(min=0, help="Model calls allowed a task.")] = None,
    seed: Annotated[int, typer.Option(help="For the mistakes of a simulated judge.")] = 0,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where everything is kept.")] = Path(
        "experiment"
    ),
    scope: ScopeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare ways of learning on one stream of tasks.

    The same command resumes an experiment that was stopped.
    """
    from contextlib import redirect_stdout

    from etude.episodes.intake import in_scope
    from etude.labs.experiments.arms import BUILT_IN, arms_named
    from etude.labs.experiments.runner import Experiment, run_experiment
    from etude.tools.environment import load_environment

    names = [name.strip() for text in arms or [] for name in re.split("[,，]", text)]
    chosen, labels = arms_named([name for name in names if name] or [*BUILT_IN]), parse_scope(scope)
    with redirect_stdout(sys.stderr):  # What an environment prints must not spoil the JSON
        world = load_environment(environment)
        planned = Experiment(
            world,
            world.tasks(tasks),
            chosen,
            out,
            model=model,
            every=every,
            logs=list(in_scope(_episodes_in(logs or []), labels)),
            library=library and resolved(library),
            calls=calls,
            seed=seed,
            scope=labels,
        )
        with progress_bar() as progress:
            results = run_experiment(planned, progress)
    report(results, out, as_json)


def report(results: Mapping[str, "Results"], folder: Path, as_json: bool = False) -> None:
    """Print the figures, and leave them in the folder with their plot."""
    from etude.labs.experiments.plot import learning_curves
    from etude.labs.experiments.summary import METHODS, summarise, tables

    summaries, plot = summarise(results), folder / "curves.svg"
    figures = {"arms": {name: asdict(arm) for name, arm in summaries.items()}, "plot": str(plot)}
    plot.write_text(learning_curves(results), encoding="utf-8")
    (folder / "report.json").write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    if as_json:
        say_json(figures)
        return
    for headings, rows in tables(summaries):
        say_table(headings, rows)
        say()
    say(METHODS)
    say(
        f"The learning curves are in {plot}, and each arm's steps and library in {folder / 'arms'}."
    )


def _episodes_in(logs: list[str]) -> list["Episode"]:
    from etude.episodes.intake import episodes_from
    from etude.episodes.reader import ReadReport

    read = ReadReport()
    episodes = list(episodes_from(logs, read))
    for problem in read.problems:
        print(printable(problem), file=sys.stderr)
    return episodes
