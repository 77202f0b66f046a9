"""`etude train`."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption, open_library
from etude.cli.output import progress_bar, running_user_code, say, say_json
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.library.results import Trained

commands = typer.Typer()


@commands.command()
def train(
    environment: Annotated[
        str | None,
        typer.Argument(help="As module:object, or file.py:object. It gives rewards."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The chat model to train: a folder, or a hub name."),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The adapter's folder. A run that is there goes on.")
    ] = Path("writer"),
    warm_steps: Annotated[int, typer.Option(min=0, help="Supervised steps, of 8 examples.")] = 200,
    steps: Annotated[int, typer.Option(min=0, help="Steps of reinforcement learning.")] = 100,
    chain: Annotated[int, typer.Option(min=2, help="Similar tasks in a chain.")] = 2,
    group: Annotated[int, typer.Option(min=2, help="Tries of each chain, to compare.")] = 8,
    chains: Annotated[int, typer.Option(min=1, help="Chains in a step, on each device.")] = 1,
    outcome: Annotated[float, typer.Option(min=0, help="The reward for a solved task.")] = 1,
    reuse: Annotated[float, typer.Option(min=0, help="The reward for successful reuse.")] = 1,
    size_penalty: Annotated[float, typer.Option(min=0, help="The cost of each new skill.")] = 0,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply in a rollout.")] = 512,
    seed: Annotated[int, typer.Option(min=0, help="For chains, examples and sampling.")] = 0,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write the warm start's examples, for TRL."),
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Train a small model to write programs that get reused.

    A supervised warm start from the library, then GRPO in the environment. Needs the `train` extra.
    """
    from etude.library.labs import Recipe, Weights, export_examples, train_writer

    opened = open_library(library)
    if export:
        with progress_bar() as progress:
            count, left_out = export_examples(opened, export, progress)
        if as_json:
            return say_json({"file": export, "pairs": count, "left_out": left_out})
        return say("\n".join([f"Wrote {count:,} examples to {export}.", *_notes(left_out)]))
    if not base:
        raise EtudeError("Name the chat model to train with --base: a folder, or a hub name.")
    weights = Weights(outcome, reuse, size_penalty)
    recipe = Recipe(base, warm_steps, steps, chain, group, chains, weights, max_tokens, seed)
    with running_user_code() as progress:
        trained = train_writer(opened, environment, recipe, out, progress)
    if os.environ.get("RANK", "0") != "0":  # Under accelerate, the first process reports
        return None
    return say_json(asdict(trained)) if as_json else say(_told(trained))


def _told(trained: "Trained") -> str:
    from etude.library.labs import PLOT

    def change(steps: list[dict[str, float]], name: str, form: str) -> str:
        size = max(1, len(steps) // 5)
        first, last = (sum(s[name] for s in part) / size for part in (steps[:size], steps[-size:]))
        return f"{first:{form}} to {last:{form}}"

    lines = []
    if steps := trained.warm_start:
        lines.append(f"Warm start, {len(steps):,} steps: loss {change(steps, 'loss', '.2f')}.")
    if steps := trained.reinforcement:
        lines.append(
            f"Reinforcement, {len(steps):,} steps: reward {change(steps, 'reward', '.2f')}, and "
            f"chains solved by reuse {change(steps, 'by_reuse', '.0%')}. "
            f"See {trained.adapter / PLOT}."
        )
        if not any(step["solved"] for step in steps):
            lines.append("No try solved a task, so it learned nothing. Try more --warm-steps.")
    use = f"etude learn --writer {shlex.quote(f'local:{trained.adapter}')}"
    lines += ["Those compare the first and last fifth of the steps.", *_notes(trained.left_out)]
    return "\n".join([*lines, f"\nThe adapter is in {trained.adapter}. To use it: {use}"])


def _notes(left_out: list[str]) -> list[str]:
    return [f"Left out: {note}" for note in left_out]
