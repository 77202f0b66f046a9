"""The text that is added at the start of a conversation, and at each prompt.

`Library` and the driver take longer to import than a hook may take, so this opens the store itself.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from etude.episodes.episode import Scope, applies
from etude.episodes.harness import as_injected, split_injected
from etude.errors import EtudeError
from etude.library.coding.brief import CuedLesson, brief_of, cued_lessons, prepare_cues
from etude.library.coding.preload import noted_folders
from etude.library.coding.spool import ShownLesson, Spool, digest
from etude.lifecycle.occasions import at_prompt
from etude.lifecycle.uses import drawn, may_withhold, record_prompt, record_uses
from etude.location import project_among
from etude.store.database import Store
from etude.store.uses import Occasion, Use
from etude.strategies.index import IndexedStrategy, StrategyIndex
from etude.strategies.lessons import LessonSelector
from etude.strategies.selector import authority
from etude.text.tokens import estimate_tokens
from etude.workdir.working_copy import sync

HEADING = "Etude keeps lessons from earlier work here. These may apply; the first counts most."
LOCK_WAIT_SECONDS = 0.2


def text_for(spool: Spool, prompt: str | None, conversation: str, folders: Sequence[Path]) -> str:
    """Return the brief and the prompt's lessons, but for what this conversation has had."""
    store = Store(spool.library, LOCK_WAIT_SECONDS)
    if folder := noted_folders(spool).get(store.settings.embedder):
        store.settings = store.settings.model_copy(update={"embedder": folder})
    with suppress(EtudeError):  # The learner will take in what a person has edited
        sync(store)
    selector, cued = LessonSelector(store), cued_lessons(store)
    entries = selector.entries()
    scope = project_among({entry.scope.get("project") for entry in entries.values()}, *folders)
    words = split_injected([prompt])[1] if prompt else ""
    own = [lesson for lesson in cued if applies(lesson.skill.scope, scope)]
    lines = _lines(selector, own, words, scope, spool.settled(conversation))
    occasion = at_prompt(conversation, words, scope)
    names = {*lines, *(lesson.skill.name for lesson in own)} & entries.keys()
    withheld = {name for name in names if _use(store, occasion, entries[name], 0).withheld}
    # A conversation's start has no prompt. Its uses are recorded with the first one.
    spool.note_occasion(conversation, prompt and asdict(occasion), withheld)
    spool.settle(conversation, map(digest, lines.values()))
    for name, line in lines.items():
        spool.add_shown(conversation, ShownLesson(name, estimate_tokens(f"- {line}")))
    prepare_cues(store, cued)
    shown = [f"- {line}" for name, line in lines.items() if name not in withheld]
    if shown:
        record_prompt(store, estimate_tokens(as_injected(HEADING)))
    record_shown(store, spool, entries)
    return as_injected("\n".join([HEADING, *shown])) if shown else ""


def record_shown(
    store: Store, spool: Spool, entries: Mapping[str, IndexedStrategy] | None = None
) -> None:
    """Record the uses that the hooks have noted."""
    entries = entries or StrategyIndex(store).catalogue().entries
    for fields, lessons in spool.take_shown():
        occasion, known = Occasion(**fields), (s for s in lessons if s.name in entries)
        record_uses(
            store, occasion, [_use(store, occasion, entries[s.name], s.tokens) for s in known]
        )
    with suppress(EtudeError):  # The lesson matters more than the record of it
        store.write_notes()


def _lines(
    selector: LessonSelector, cued: Sequence[CuedLesson], words: str, scope: Scope, had: set[str]
) -> dict[str, str]:
    """Return each new lesson's line by its name. What a person taught comes first."""
    entries, brief = selector.entries(), brief_of(cued)
    said = set(re.findall(r"[a-z]+", words.lower()))
    lines = {lesson.skill.name: lesson.line for lesson in brief}
    lines |= {c.skill.name: c.words for c in cued if c.cue.request in said and not c.is_opposed}
    # One that the brief had no room for may still be called for by the prompt.
    spare = {
        lesson.skill.name: lesson.line
        for lesson in cued
        if lesson.line and lesson.line not in lines.values() and not lesson.is_opposed
    }
    without = {lesson.skill.name for lesson in cued} - spare.keys()

    def line_of(entry: IndexedStrategy) -> str:
        return spare.get(entry.name) or " ".join(entry.strategy.words.split())

    if words:
        found = selector.for_prompt(words, scope, lambda e: digest(line_of(e)) not in had, without)
        lines = {entry.name: line_of(entry) for entry in found} | lines
    new = [name for name, line in lines.items() if name in entries and digest(line) not in had]
    return {name: lines[name] for name in sorted(new, key=lambda name: authority(entries[name]))}


def _use(store: Store, occasion: Occasion, entry: IndexedStrategy, tokens: int) -> Use:
    use = Use(entry.name, entry.version, tokens)
    return drawn(store, occasion, use) if may_withhold(entry.is_vouched_for, entry.scope) else use
