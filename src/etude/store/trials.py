"""What an experiment does to a library of its own, and to no other."""

from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import delete, func, select, update

from etude.errors import EtudeError
from etude.location import server_of
from etude.settings import FILE_NAME
from etude.store.columns import batches
from etude.store.copies import duplicate
from etude.store.database import Store
from etude.store.schema import episodes, model_calls


def copy_library(source: str | Path, target: Path) -> None:
    """The source is only read, and may be in use."""
    if not (server_of(source) or Path(source, FILE_NAME).is_file()):
        raise EtudeError(f"There is no library at {source}. Name a folder with {FILE_NAME} in it.")
    target.mkdir(parents=True)
    duplicate(source, target)


def episode_ids(store: Store) -> set[str]:
    with store.reading() as db:
        return set(db.scalars(select(episodes.c.id)))


def discard_episodes(store: Store, ids: Iterable[str]) -> None:
    """As if they had never been stored. Unlike forgotten ones, they may come again."""
    with store.writing() as db:
        for part in batches(sorted(ids)):
            db.execute(delete(episodes).where(episodes.c.id.in_(part)))


def credit_outcomes_to_a_model(store: Store, ids: Iterable[str]) -> None:
    checked = update(episodes).where(episodes.c.judged_by == "check").values(judged_by="model")
    with store.writing() as db:
        for part in batches(sorted(ids)):
            db.execute(checked.where(episodes.c.id.in_(part)))


def paid(store: Store) -> tuple[int, int]:
    """Every model call that was answered, and their tokens."""
    tokens = model_calls.c.input_tokens + model_calls.c.output_tokens
    with store.reading() as db:
        calls, total = db.execute(select(func.count(), func.sum(tokens)).where(tokens > 0)).one()
    return calls, total or 0
