"""`etude feedback` and `etude revise`."""

import sys
from collections.abc import Collection
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.evidence import evaluation_json
from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption, ModelOption, open_library
from etude.cli.output import progress_bar, say, say_json, say_table, shortened
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.curate.revise.revision import Revision, RevisionTest
    from etude.progress import Progress
    from etude.store.database import Store

commands = typer.Typer()

SIDES = ("with the edit", "without it")


@commands.command()
def feedback(
    episode: Annotated[
        str | None, typer.Argument(help="The id of the output's episode, or its first characters.")
    ] = None,
    adopted: Annotated[
        bool | None,
        typer.Option("--adopted/--rejected", help="With neither, a judge decides from the note."),
    ] = None,
    note: Annotated[
        str, typer.Option(metavar="TEXT", help="Why, or what the person did next.")
    ] = "",
    skill: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, those that the episode used.")
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Record whether a person adopted an output.

    With nothing to record, it lists the feedback.
    """
    from etude.lifecycle.feedback import give_feedback
    from etude.workdir.working_copy import sync

    store = open_library(library)._store
    if episode is None and adopted is None and not note:
        return _list(store, skill, as_json)
    if episode is None and skill is None:
        raise EtudeError("Name an episode (`etude episodes` lists them), or a --skill.")
    if adopted is None and not note.strip():
        raise EtudeError("Add --adopted or --rejected, or a --note for a judge to read.")
    given = give_feedback(store, episode, adopted, note, skill, {})
    used = {u.skill for u in store.usage.uses_in(given.episode or "") if not u.withheld}
    names = [skill] if skill else sorted(used)
    sync(store)  # It may have suspended a pipeline.
    if as_json:
        return say_json({"episode": given.episode, "adopted": given.adopted, "skills": names})
    about = f"for {', '.join(names)}" if names else "though the episode used no skill"
    say(f"Recorded as {_word(given.adopted)}, {about}.")
    if adopted is None:
        say("`etude revise` has a judge label it.")
    return None


@commands.command()
def revise(
    name: Annotated[
        str | None, typer.Argument(help="By default, each skill with enough rejections.")
    ] = None,
    environment: Annotated[
        str | None,
        typer.Option(metavar="MODULE:OBJECT", help="Test edits there, and not by replaying."),
    ] = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Have a model propose a tested edit from what was rejected.

    A judge first labels the unclear feedback. A skill needs five rejections.
    """
    from etude.curate.revise import revision as revising
    from etude.curate.revise.judge import label_unclear
    from etude.llm.models import Models

    store = open_library(library)._store
    models = Models(store, model).for_learning()
    if not (models.has("agent") and models.has("learner") and models.has("judge")):
        raise EtudeError("Revising needs a model. Name one with --model PROVIDER:NAME.")
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        test = _test_in(environment, store, model, progress) if environment else None
        labels = label_unclear(store, models, progress)
        names = [name] if name else revising.much_rejected(store)
        found = [revising.revise(store, models, one, progress, test) for one in names]
    if as_json:
        listed = [
            vars(one) | {"evaluation": one.evaluation and evaluation_json(one.evaluation)}
            for one in found
        ]
        return say_json({"labelled": labels, "skills": listed})
    if labels:
        told = ", ".join(f"{count:,} {verdict}" for verdict, count in labels.most_common())
        say(f"The judge labelled {counted(labels.total(), 'unclear case')}: {told}.\n")
    if not found:
        say(f"No active skill has {revising.MIN_REJECTIONS} rejections of the version in use.")
    say("\n\n".join(map(_told, found)))
    return None


def _test_in(
    environment: str, store: "Store", model: str | None, progress: "Progress"
) -> "RevisionTest":
    from etude.agent.trials import trial_in
    from etude.curate.revise.cases import request_key
    from etude.skills.skill import Skill
    from etude.tools.environment import load_environment
    from etude.verify.paired import Evaluation, compare

    world = load_environment(environment)
    tasks = world.tasks()

    def test(edit: Skill, in_use: Skill, seen: Collection[str]) -> tuple[Evaluation, str]:
        unseen = [task for task in tasks if request_key(task.request) not in seen]
        if not unseen:
            raise EtudeError(f"the proposer saw every task of {environment}. Give it others.")
        with trial_in(world, store, model, edit, in_use, {}) as trial:
            return compare(trial, unseen, progress), f"Run on unseen tasks of {environment}."

    return test


def _told(revision: "Revision") -> str:
    from etude.cli.evidence import label
    from etude.verify.paired import report

    name = revision.name
    lines = [f"{name}: {counted(revision.rejections, 'rejection')}. {revision.summary}".strip()]
    if revision.version:
        lines.append(f"Proposed as version {revision.version}.")
    lines.append(revision.note)
    if revision.evaluation:
        lines += report(revision.evaluation, SIDES, "tokens", label)
    if revision.version:
        lines.append(f"Read it with `etude diff {name}`. Then `approve` or `reject` it.")
    return "\n".join(lines)


def _list(store: "Store", name: str | None, as_json: bool) -> None:

    with store.reading() as db:
        found = db.feedback.by_skill(name and db.skills.find(name).name)
    if as_json:
        return say_json({skill: [vars(one) for one in given] for skill, given in found.items()})
    if not found:
        return say(
            "There is no feedback on a skill. Give some: `etude feedback EPISODE --rejected`."
        )
    if name:
        rows = (
            (
                f.episode or "-",
                str(f.version),
                _word(f.adopted),
                f.said_by or "-",
                shortened(f.note),
            )
            for f in found[name]
        )
        return say_table(("Episode", "Version", "Output", "Said by", "Note"), rows)
    counts = (
        (skill, *(f"{sum(f.adopted is kind for f in given):,}" for kind in (True, False, None)))
        for skill, given in sorted(found.items())
    )
    return say_table(("Skill", "Adopted", "Rejected", "Unclear"), counts)


def _word(adopted: bool | None) -> str:
    return "unclear" if adopted is None else "adopted" if adopted else "rejected"
