"""`etude edit`, and how a change to a skill is printed."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption, open_library
from etude.cli.output import progress_bar, say, say_json, say_table, shortened
from etude.errors import EtudeError
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.editing import EditPreview, Impact
    from etude.library.skill_text import ShownChange
    from etude.skills.skill import Skill

commands = typer.Typer()

EPISODES_SHOWN = 10
_SIGNS = {"kept": " ", "removed": "-", "added": "+"}


@commands.command()
def edit(
    name: Annotated[str, typer.Argument(help="The skill's name.")],
    settings: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FIELD=VALUE]...", help="Such as price.at_most=150."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--from", help="An edited copy of the skill's folder.")
    ] = None,
    retell: Annotated[
        bool, typer.Option("--retell", help="Rewrite the steps in SKILL.md from what runs.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Save without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the change.")] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Change a threshold, a limit, a precondition or a template.

    With only a name, it lists the skill's fields. Otherwise it shows the change in words, and the
    recorded episodes whose writes would differ, and asks before it saves.
    """
    from etude.library import editing
    from etude.library.opened import Seen
    from etude.library.versions import find_version

    opened = open_library(library)
    version = find_version(opened, name)
    skill = version.skill
    if not (settings or folder or retell):
        return _list_fields(skill, as_json)
    texts = editing.texts_in_folder(folder.expanduser(), skill) if folder else {}
    wanted = editing.SkillEdit(texts, dict(map(_setting, settings or ())), retell)
    seen = Seen(name, skill.version, version.view)
    with progress_bar() as progress:
        preview = editing.preview_edit(opened, seen, wanted, progress)
    if not as_json:
        _say_preview(preview, with_files=bool(folder))
    is_saved = bool(preview.changes) and not dry_run and (yes or _agrees(as_json))
    if is_saved:
        skill = editing.save_edit(opened, seen, wanted)
    if as_json:
        now = {"name": name, "saved": is_saved, "state": skill.state, "version": skill.version}
        found = {"drift": preview.drift, "cautions": preview.cautions}
        return say_json(now | change_as_data(preview.changes, preview.impact) | found)
    if is_saved:
        undo = f"`etude rollback {name}` undoes it."
        say(f"\nSaved as version {skill.version}. {name} is still {version.status}. {undo}")
    elif preview.changes:
        say("\nNothing was saved.")
    return None


def say_change(change: "ShownChange") -> None:
    say(f"\n{change.title}: {change.how}".rstrip())
    for number, hunk in enumerate(change.hunks):
        if number:
            say("  …")
        for line in hunk:
            say(f"{_SIGNS[line.change]} {''.join(text for text, _ in line.pieces)}".rstrip())


def say_impact(impact: "Impact") -> None:
    from etude.library.editing import impact_in_words, writes_in_words

    say(f"\n{impact_in_words(impact)}")
    for found in impact.changed[:EPISODES_SHOWN]:
        say(f"\n  {found.id[:8]}  {shortened(found.task)}")
        say(f"    before:   {writes_in_words(found.before)}")
        say(f"    after:    {writes_in_words(found.after)}")
        say(f"    recorded: {writes_in_words(found.recorded)}")
    if (more := len(impact.changed) - EPISODES_SHOWN) > 0:
        say(f"\n  --json lists {counted(more, 'more episode')}.")


def change_as_data(changes: list["ShownChange"], impact: "Impact | None") -> dict[str, object]:
    lines = [
        f"{_SIGNS[line.change]} {''.join(text for text, _ in line.pieces)}"
        for change in changes
        if change.is_in_words
        for hunk in change.hunks
        for line in hunk
    ]
    episodes = [
        {"id": found.id, "task": found.task}
        | {
            side: [{"name": c.name, "arguments": c.arguments} for c in getattr(found, side)]
            for side in ("before", "after", "recorded")
        }
        for found in (impact.changed if impact else ())
    ]
    return {"in_words": lines, "replayed": impact.replayed if impact else 0, "episodes": episodes}


def _list_fields(skill: "Skill", as_json: bool) -> None:
    from etude.library.editing import fields_of

    fields = fields_of(skill)
    if as_json:
        say_json(
            [{"key": f.key, "group": f.group, "label": f.label, "value": f.text} for f in fields]
        )
    elif fields:
        say_table(("Field", "Meaning and value"), ((f.key, f"{f.label}: {f.text}") for f in fields))
        say(f"\n`etude edit {skill.name} FIELD=VALUE` shows what a change would do, and asks.")
    else:
        say(f"{skill.name} has no fields. Edit it in skills/, or edit a copy and use --from.")


def _setting(given: str) -> tuple[str, str]:
    key, sign, value = given.partition("=")
    if not sign:
        raise EtudeError(
            f"{given!r} has no value. Write FIELD=VALUE, with no space round the sign."
        )
    return key.strip(), value


def _say_preview(preview: "EditPreview", with_files: bool) -> None:
    if not preview.changes:
        say("That changes nothing.")
    for change in preview.changes:
        if with_files or not change.is_folded:
            say_change(change)
    if preview.impact:
        say_impact(preview.impact)
    for sentence in preview.drift:
        say(f"\nIts texts would disagree: {sentence}.")
    for sentence in preview.cautions:
        say(f"\n{sentence}")


def _agrees(as_json: bool) -> bool:
    if as_json or not sys.stdin.isatty():
        raise EtudeError("Nothing was saved, since nobody could be asked. Add --yes or --dry-run.")
    return typer.confirm("\nSave this change?", err=True)
