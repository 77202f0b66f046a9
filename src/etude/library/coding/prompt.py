"""The text that the prompt hook adds.

`Library` and the driver take longer to import than a hook may take, so this opens the store itself.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from etude.episodes.harness import as_injected, split_injected
from etude.errors import EtudeError
from etude.library.coding.preload import noted_folders
from etude.library.coding.spool import Spool, digest
from etude.lifecycle.occasions import at_prompt
from etude.lifecycle.uses import record_prompt
from etude.location import project_among
from etude.store.database import Store
from etude.store.uses import Occasion
from etude.strategies.index import IndexedStrategy
from etude.strategies.lessons import LessonSelector
from etude.strategies.selector import put_to_use
from etude.text.tokens import estimate_tokens
from etude.workdir.working_copy import sync

HEADING = "Etude keeps lessons from earlier work here. These may apply; the first counts most."
LOCK_WAIT_SECONDS = 0.2


def text_for(spool: Spool, prompt: str, conversation: str, folders: Sequence[Path]) -> str:
    """Return the lessons that apply to a prompt and that this conversation has not had."""
    store = Store(spool.library, LOCK_WAIT_SECONDS)
    if folder := noted_folders(spool).get(store.settings.embedder):
        store.settings = store.settings.model_copy(update={"embedder": folder})
    with suppress(EtudeError):  # The learner will take in what a person has edited
        sync(store)
    lessons, (_, words) = LessonSelector(store), split_injected([prompt])
    projects = {entry.scope.get("project") for entry in lessons.entries().values()}
    scope = project_among(projects, *folders)
    settled = spool.settled(conversation) if conversation else set()
    entries = lessons.for_prompt(words, scope, lambda entry: _mark(entry) not in settled)
    if not entries:
        return ""
    text = _added(store, entries, at_prompt(conversation, words, scope))
    spool.settle(conversation, settled | set(map(_mark, entries)))
    return text


def _added(store: Store, entries: Sequence[IndexedStrategy], occasion: Occasion) -> str:
    texts = [(entry, f"- {' '.join(entry.strategy.words.split())}") for entry in entries]
    withheld = put_to_use(store, occasion, texts)
    lines = [text for entry, text in texts if entry.name not in withheld]
    if lines:
        record_prompt(store, estimate_tokens(as_injected(HEADING)))
    with suppress(EtudeError):  # The lesson matters more than the record of it
        store.write_notes()
    return as_injected("\n".join([HEADING, *lines])) if lines else ""


def _mark(entry: IndexedStrategy) -> str:
    """Return a digest of a lesson's words, so that a reworded lesson is new."""
    return digest(entry.strategy.words)
