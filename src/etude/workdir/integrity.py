"""Verifying a library's database and working copy. Nothing is changed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.skills.folder import as_skill, stamp
from etude.store.integrity import Checked, Damage, database_checks, open_existing
from etude.store.transaction import Transaction
from etude.workdir.intake import read_folder

MAX_LISTED = 20  # by each check
REWRITE = "Move skills/ away, and Etude writes it again from the database."


def check_library(location: str, progress: Progress = silently) -> Checked:
    checked = Checked()
    try:
        store = open_existing(location)
    except EtudeError as error:
        checked.damage.append(Damage(str(error), ""))
        return checked
    checks: list[Callable[[Transaction], Iterator[Damage]]] = [
        *database_checks(store.backend, checked, progress),
        partial(_folders, checked, store.working_copy),
    ]
    for check in checks:
        try:
            with store.reading() as db:
                checked.damage += islice(check(db), MAX_LISTED)
        except EtudeError as error:  # It says what to do, and the other checks may still work.
            checked.damage.append(Damage(str(error), ""))
        except ValueError as error:
            checked.damage.append(Damage(f"A row of {store.name} cannot be read: {error}"))
    checked.damage = list(dict.fromkeys(checked.damage))
    return checked


def _folders(checked: Checked, root: Path | None, db: Transaction) -> Iterator[Damage]:
    """Yield the damage in the working copy.

    An edit that is not yet taken in is no damage. A change that leaves no trace of one is.
    """
    if not (root and root.exists()):
        return
    seen = db.checkouts.load()
    for folder in sorted(path for path in root.glob("[!.]*") if path.is_dir()):
        checked.folders += 1
        last = seen.get(folder.name)
        untouched = last if last and last.stamp == stamp(folder) else None
        try:
            contents, record = read_folder(folder)
            if untouched and untouched.problem:
                yield Damage(untouched.problem, "")
            elif contents.files or record:
                digest = as_skill(folder.name, contents, folder, was_stored=True)[0].digest
                if untouched and untouched.digest != digest:
                    yield Damage(f"{folder} has changed, though its files' times have not", REWRITE)
        except EtudeError as error:
            yield Damage(str(error), "")
