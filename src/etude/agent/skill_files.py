"""Showing a skill's files to an agent. They come from the database, never from a path on disk."""

from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError
from etude.lifecycle.occasions import at_view
from etude.lifecycle.uses import record_prompt, record_uses
from etude.skills.restrictions import is_person_only
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE, check_path
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.uses import Use
from etude.text.decoding import decode_text
from etude.text.tokens import estimate_tokens

PAGE = 20_000  # characters
MAX_LISTED = 50


def view(store: Store, scope: Scope, name: str, path: str, page: int) -> str:
    with store.reading() as db:
        skill = skill_in_scope(db, scope, name)
    require_usable(skill)
    path = file_path(path)
    text = file_text(skill, path)
    pages = max(1, -(-len(text) // PAGE))
    if not 1 <= page <= pages:
        raise EtudeError(f"{path} has no page {page}. Its pages are 1 to {pages}.")
    notes = []
    if pages > 1:
        onward = f" Call again with page={page + 1} for the next." if page < pages else ""
        notes.append(f"[Page {page} of {pages}.{onward}]")
    if path == MAIN_FILE and len(skill.files) > 1:
        notes.append(f"[Its files, to read with skill_view(name, path): {_listed(skill)}]")
    shown = "\n\n".join([text[(page - 1) * PAGE : page * PAGE], *notes]) or f"[{path} is empty.]"
    if (path, page) == (MAIN_FILE, 1):
        use = Use(skill.name, skill.version, estimate_tokens(shown))
        record_uses(store, at_view(skill.name, scope), [use])
    else:
        record_prompt(store, estimate_tokens(shown))
    return shown


def skill_in_scope(db: Transaction, scope: Scope, name: str) -> Skill:
    """Return the named skill. One of another scope gets the same error as one that is missing."""
    for skill in db.skills.load(name=name.strip()):
        if applies(skill.scope, scope):
            return skill
    raise EtudeError(f"There is no skill named {name[:200]!r}. Find one with skill_search(query).")


def require_usable(skill: Skill) -> None:
    if skill.state != "active":
        why = "was retired" if skill.state == "retired" else "is a candidate, not yet approved"
        raise EtudeError(f"{skill.name} {why}, so it is not in use. Go on without it.")
    if is_person_only(skill):
        raise EtudeError(f"Only a person may start {skill.name}. Go on without it.")


def file_path(path: str) -> str:
    """Return a checked path, given one as a link in a skill would write it."""
    return check_path(path.removeprefix("./") or MAIN_FILE)


def file_text(skill: Skill, path: str) -> str:
    content = file_content(skill, path)
    if b"\0" in content:
        raise EtudeError(f"{path} is not text, and cannot be shown. It has {len(content):,} bytes.")
    return decode_text(content, errors="replace")


def file_content(skill: Skill, path: str) -> bytes:
    if path not in skill.files:
        raise EtudeError(f"{skill.name} has no file {path}. Its files are: {_listed(skill)}.")
    return skill.files[path]


def _listed(skill: Skill) -> str:
    paths = sorted(skill.files, key=lambda path: (path.count("/"), path))
    more = f", and {len(paths) - MAX_LISTED:,} more" if len(paths) > MAX_LISTED else ""
    return ", ".join(paths[:MAX_LISTED]) + more
