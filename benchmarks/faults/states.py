"""What a library holds, in a form that can be compared, and whether it agrees with itself."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.faults.places import Place, complaints
from etude.workdir.records import SkillRecord, read_record

State = dict[str, Any]
"""By a name such as `skill cancel-order`, all that matters about one thing."""


def inspect(place: Place) -> tuple[State, list[str]]:
    """Open the library, for its state and for whatever is wrong with it."""
    with complaints() as problems, place.open()._store.reading() as db:
        ids, skills = [one.id for one in db.episodes.summaries()], db.skills.load()
        state: State = {f"episode {e.id}": [e.success] for e in db.episodes.load(ids)}
        for skill in skills:
            versions = [
                [e.version, e.author, e.digest, e.mark] for e in db.versions.history(skill.name)
            ]
            state[f"skill {skill.name}"] = [skill.state, skill.version, versions]
        private = db.clearances.private()
        state |= Counter(f"fact {fact.text}" for fact in db.facts.load())
    state |= Counter(f"write {line}" for line in place.writes())
    for folder in place.root.glob("out*/*"):
        state[f"export {folder.relative_to(place.root)}"] = _digest(folder)
    for file in (*place.folder.glob("skills/*/.git/*"), *place.folder.glob(".gitignore")):
        state[f"file {file.relative_to(place.folder)}"] = file.read_text()
    shared = [skill for skill in skills if skill.name not in private]
    return state, [*problems, *_disagreements(place.folder / "skills", shared)]


def strays(before: State, after: State, found: State) -> list[str]:
    """Whatever is neither as it was before a piece of work, nor as it should be afterwards."""
    return [
        f"{name} is {found.get(name, 'missing')}, and should be {after.get(name, 'gone')}"
        for name in sorted(before.keys() | after.keys() | found.keys())
        if found.get(name) not in (before.get(name), after.get(name))
    ]


def files_in(folder: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _digest(folder: Path) -> str:
    return hashlib.sha256(repr(files_in(folder)).encode()).hexdigest()[:12]


def _terms(record: SkillRecord | None, skill: Any) -> tuple[str, str]:
    if record is None:
        return "active", "person"
    return record.state, record.describing(skill.name, skill.digest).author


def _disagreements(root: Path, skills: list[Any]) -> Iterator[str]:
    for name in {path.name for path in root.iterdir()} - {skill.name for skill in skills}:
        yield f"skills/{name} belongs to no skill that may be shared"
    for skill in skills:
        found = files_in(root / skill.name)
        if not found and skill.state == "retired":
            continue
        record = read_record(root / skill.name)
        if {path: data for path, data in found.items() if path[0] != "."} != skill.files:
            yield f"skills/{skill.name} does not hold version {skill.version}"
        elif _terms(record, skill) != (skill.state, skill.author):
            yield f"skills/{skill.name} records another state or author"
