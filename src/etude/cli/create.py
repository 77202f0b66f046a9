"""`etude create`: a guide from chosen episodes, reviewed by the person who asks for it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ModelOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import progress_bar, say, say_json
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.library.results import GuideDraft

commands = typer.Typer()

CHOICES = "[a]ccept, [e]dit, [r]evise with a remark, or [d]iscard"


@commands.command()
def create(
    intent: Annotated[str, typer.Argument(help="One sentence: what the skill is for.")],
    ids: Annotated[list[str], typer.Argument(help="Episodes' ids, or their first characters.")],
    name: Annotated[str | None, typer.Option(help="By default, the model names it.")] = None,
    scope: ScopeOption = None,
    model: ModelOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Have a model draft a guide from episodes, for you to review."""
    from etude.library.learning import draft_guide

    opened = open_library(library, model=model)
    with progress_bar() as progress:
        draft = draft_guide(opened, intent, ids, name, parse_scope(scope), progress)
    is_reviewed = sys.stdin.isatty() and not as_json
    if is_reviewed and not _review(draft):
        say("Discarded. No skill was stored.")
        return
    skill = draft.store(accepted=is_reviewed)
    if as_json:
        say_json({"name": skill.name, "state": skill.state, "text": draft.text})
    elif is_reviewed:
        say(f"{skill.name} is active.")
    else:
        say(f"{draft.text}\n{skill.name} is a candidate. To use it: etude approve {skill.name}")


def _review(draft: "GuideDraft") -> bool:
    """Return whether the person accepts it. A failed edit or revision changes nothing."""
    shown = unsaved = None
    while True:
        if draft.text != shown:
            shown = draft.text
            say(f"\n{shown}")
        choice: str = typer.prompt(CHOICES).strip().lower()
        try:
            if choice in ("a", "accept", "d", "discard"):
                return choice.startswith("a")
            if choice in ("e", "edit"):
                unsaved = _edited(unsaved or draft.text.encode())
                draft.edit(unsaved)
                unsaved = None
            elif choice in ("r", "revise"):
                remark = typer.prompt("What should change")
                with progress_bar() as progress:
                    progress("Revising", 0, 1)
                    draft.revise(remark)
                unsaved = None
        except EtudeError as error:
            say(str(error))


def _edited(content: bytes) -> bytes:
    usual = "notepad" if os.name == "nt" else "vi"
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or usual
    with TemporaryDirectory() as folder:
        file = Path(folder, "SKILL.md")
        file.write_bytes(content)
        try:
            subprocess.run([*shlex.split(editor, posix=os.name != "nt"), file], check=True)
            return file.read_bytes()
        except (OSError, ValueError, subprocess.CalledProcessError):
            raise EtudeError(
                f"The editor {editor!r} failed. Set EDITOR to one that works."
            ) from None
