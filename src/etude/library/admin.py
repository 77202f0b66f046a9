"""Looking after a library as a whole: its settings, copies, soundness, and what it must forget."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from etude.curate.forget import (
    Erased,
    Selection,
    forget,
    select_episodes,
    select_user,
    skills_naming,
)
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.location import shown
from etude.progress import Progress
from etude.settings import parse_settings, settings_text
from etude.store.database import Store, library_exists
from etude.workdir.copies import copy_library
from etude.workdir.integrity import check_library

__all__ = ["check_library", "copy_all", "forget_data", "read_settings", "replace_settings"]


@dataclass(frozen=True)
class Forgetting:
    chosen: Selection
    erased: Erased
    """Empty after a dry run."""
    naming: list[str]
    """The skills that still name the user."""


def copy_all(source: str, target: str, progress: Progress) -> dict[str, int]:
    """Copy a whole library, and return how many of each kind of thing it holds."""
    rows = copy_library(source, target, progress)
    return {kind: rows[f"{kind}s"] for kind in ("skill", "version", "episode", "fact", "use")}


def read_settings(location: str) -> tuple[str, dict[str, object]]:
    """Return the settings as they were written, and with every default filled in."""
    if not library_exists(location):
        raise EtudeError(f"There is no library at {shown(location)}. Name one with --library.")
    store = Store(location)
    return store.settings_text(), store.settings.model_dump(mode="json")


def replace_settings(location: str, file: Path) -> list[str]:
    """Put a file's settings in place of the library's, and return the names of those changed."""
    text = settings_text(file) if file.is_file() else ""
    if not text.strip():  # It would silently undo `redact` and `retention_days`.
        raise EtudeError(f"{shown(file)} is empty or missing. `etude settings` prints the text.")
    new, store = parse_settings(text, str(file)), Store(location)
    store.change_settings(lambda _: text)
    return [name for name, value in new if value != getattr(store.settings, name)]


def forget_data(
    opened: OpenLibrary,
    starts: Sequence[str],
    user: str,
    progress: Progress,
    *,
    everywhere: bool,
    is_dry: bool,
) -> Forgetting:
    """Erase a user's data or, with no user, the episodes whose ids start so."""
    store = opened.store
    if user:
        chosen = select_user(store, user, everywhere=everywhere, progress=progress)
    else:
        chosen = select_episodes(store, starts)
    if is_dry:
        return Forgetting(chosen, Erased(), [])
    erased = forget(store, chosen, opened.policy, progress)
    return Forgetting(chosen, erased, skills_naming(store, user) if user else [])
