"""`etude feedback` and `etude revise`."""

from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.evidence import evaluation_json
from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption, ModelOption, open_library
from etude.cli.output import running_user_code, say, say_json, say_table, shortened
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.results import Feedback, Revision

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
    from etude.library.evidence import list_feedback, record_feedback

    opened = open_library(library)
    if episode is None and adopted is None and not note:
        return _say_feedback(list_feedback(opened, skill), skill, as_json)
    if episode is None and skill is None:
        raise EtudeError("Name an episode (`etude episodes` lists them), or a --skill.")
    if adopted is None and not note.strip():
        raise EtudeError("Add --adopted or --rejected, or a --note for a judge to read.")
    given, names = record_feedback(opened, episode, adopted, note, skill)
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
    from etude.library.evidence import revise_skills

    opened = open_library(library, model=model)
    with running_user_code() as progress:
        labels, found, note = revise_skills(opened, name, environment, progress)
    if as_json:
        listed = [
            vars(revision)
            | {"evaluation": revision.evaluation and evaluation_json(revision.evaluation)}
            for revision in found
        ]
        return say_json({"labelled": labels, "skills": listed})
    if labels:
        told = ", ".join(f"{count:,} {verdict}" for verdict, count in labels.most_common())
        say(f"The judge labelled {counted(labels.total(), 'unclear case')}: {told}.\n")
    if note:
        say(note)
    say("\n\n".join(map(_told, found)))
    return None


def _told(revision: "Revision") -> str:
    from etude.library.evidence import evaluation_lines

    name = revision.name
    lines = [f"{name}: {counted(revision.rejections, 'rejection')}. {revision.summary}".strip()]
    if revision.version:
        lines.append(f"Proposed as version {revision.version}.")
    lines.append(revision.note)
    if revision.evaluation:
        lines += evaluation_lines(revision.evaluation, SIDES, "tokens")
    if revision.version:
        lines.append(f"Read it with `etude diff {name}`. Then `approve` or `reject` it.")
    return "\n".join(lines)


def _say_feedback(found: dict[str, list["Feedback"]], name: str | None, as_json: bool) -> None:
    if as_json:
        return say_json({skill: list(map(vars, given)) for skill, given in found.items()})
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
