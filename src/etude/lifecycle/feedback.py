"""Taking in feedback on an output, which becomes the outcome of its episode."""

from collections.abc import Iterable

from etude.episodes.episode import Episode, Scope
from etude.episodes.intake import episode_from
from etude.errors import EtudeError
from etude.lifecycle.outcomes import add_episodes, set_models_outcome, set_outcome
from etude.store.database import Store
from etude.store.feedback import Feedback, Speaker
from etude.store.transaction import Transaction

MAX_NOTE = 10_000  # characters


def give_feedback(
    store: Store,
    output: Episode | Iterable[object] | str | None,
    adopted: bool | None,
    note: str,
    skill: str | None,
    scope: Scope,
    said_by: Speaker = "person",
) -> Feedback:
    """Store feedback in place of any on the same output, and make it the episode's outcome."""
    if adopted not in (True, False, None):
        raise EtudeError(f"`adopted` must be True, False or None, and is {adopted!r}.")
    if not isinstance(note, str) or len(note) > MAX_NOTE:
        raise EtudeError(f"A note is a text of at most {MAX_NOTE:,} characters. Shorten it.")
    if output is None and skill is None:
        raise EtudeError("Feedback is about an output or a skill. Name one of them.")
    if output is None and adopted is None and not note.strip():
        raise EtudeError("Say whether it was adopted, or give a note for the judge to read.")
    version = None if skill is None else store.skills.find(skill).version
    if not isinstance(output, Episode | str | None):
        output = episode_from(output, None, scope)
    if isinstance(output, Episode):
        add_episodes(store, [output])
    note = store.redactor().text(note.strip())
    store.write_notes()
    with store.writing() as db:
        episode = _episode_of(db, output)
        if episode:
            scope = db.episodes.scope_of(episode)
            if said_by != "person" and "person" in db.feedback.speakers(episode, skill):
                raise EtudeError(
                    "A person has already given feedback on that output, and it stands."
                )
        id = db.feedback.put(episode, skill, version, scope, note)
        if adopted is not None:
            settle(db, id, bool(adopted), said_by)
        return db.feedback.find(id)


def settle(db: Transaction, id: int, adopted: bool | None, said_by: Speaker) -> None:
    """Record a verdict on an output. Only a person's overrides an outcome that is already known."""
    episode = db.feedback.set_verdict(id, adopted, said_by)
    if not episode or adopted is None:
        return
    if said_by == "person":
        set_outcome(db, episode, adopted)
    else:
        set_models_outcome(db, episode, adopted)


def _episode_of(db: Transaction, output: Episode | str | None) -> str | None:
    if not isinstance(output, Episode):
        return None if output is None else db.episodes.find_id(output.strip())
    if found := db.episodes.stored_id(output):
        return found
    raise EtudeError("That episode was forgotten, or has expired, so it takes no feedback.")
