"""`etude experiment`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import JsonOption, ModelOption, ScopeOption, parse_scope
from etude.cli.output import (
    running_user_code,
    say,
    say_json,
    say_table,
    warn,
)

if TYPE_CHECKING:
    from etude.library.experiments import ExperimentReport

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
    from etude.library.experiments import compare_arms, save_report

    names = [name.strip() for text in arms or [] for name in re.split("[,，]", text)]
    with running_user_code() as progress:
        results = compare_arms(
            environment,
            [name for name in names if name],
            out,
            progress,
            warn,
            model=model,
            tasks=tasks,
            every=every,
            logs=logs or [],
            library=library,
            calls=calls,
            seed=seed,
            scope=parse_scope(scope),
        )
    say_report(save_report(results, out), out, as_json)


def say_report(report: "ExperimentReport", folder: Path, as_json: bool = False) -> None:
    from etude.library.experiments import PLOT

    plot = folder / PLOT
    if as_json:
        say_json({"arms": report.arms, "plot": plot})
        return
    for headings, rows in report.tables:
        say_table(headings, rows)
        say()
    say(report.methods)
    say(
        f"The learning curves are in {plot}, and each arm's steps and library in {folder / 'arms'}."
    )
