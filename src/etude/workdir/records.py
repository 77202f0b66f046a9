"""What the working copy notes about each skill, so that a clone needs no database.

An edit never makes Etude rewrite a record, or two teammates' edits would conflict in it. The `hash`
ties a learner's name and evidence to the files. Where it differs or is absent, the skill is a
person's. Format 1 always had a `hash`, and no origin.
"""

import json
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from etude.episodes.metadata import project_label
from etude.errors import EtudeError
from etude.skills.folder import RECORD_FILE
from etude.skills.skill import PERSON, Evidence, State
from etude.store.transaction import Transaction

FORMAT = 2
MAX_BYTES = 1_000_000

_PERSONS = {"author": PERSON, "held": True, "evidence": None}
_COPIED = {"state_set_by": PERSON, "learner": None, "key": None, "origin": None, "commit": None}


class SkillRecord(BaseModel):
    """The `.etude.json` of a folder. It has no times or version numbers, which vary by clone."""

    model_config = ConfigDict(frozen=True)

    name: str
    author: str
    state: State
    state_set_by: str
    held: bool = False
    learner: str | None = None
    key: str | None = None
    scope: dict[str, str] = {}
    origin: str | None = None
    commit: str | None = Field(default=None, pattern="^[0-9a-f]{40,64}$")
    hash: str | None = None
    executables: tuple[str, ...] = ()
    evidence: Evidence | None = None

    @property
    def text(self) -> str:
        """Equal for equal records."""
        fields = self.model_dump(exclude_defaults=True) | {
            "scope": dict(sorted(self.scope.items()))
        }
        return json.dumps({"format": FORMAT} | fields, indent=2, ensure_ascii=False) + "\n"

    def describing(self, name: str, digest: str | None) -> "SkillRecord":
        """Return what it means in a folder of this name, beside files with this digest."""
        changes: dict[str, object] = {"name": name, "hash": digest}
        if name != self.name:
            # A copied or renamed folder is the person's, and no more trusted than its original.
            changes |= _PERSONS | _COPIED
        elif digest != self.hash:
            changes |= _PERSONS
        return self.model_copy(update=changes)

    def without_needless_hash(self) -> "SkillRecord":
        """Return it without `hash` if it then means the same, and so is the same after an edit."""
        bare = self.model_copy(update={"hash": None})
        return bare if bare.describing(self.name, self.hash) == self else self

    def portable(self, folder: Path) -> "SkillRecord":
        """Return it as written in a folder: a project around the library moves in a clone."""
        if "project" not in self.scope:
            return self
        project, home = Path(self.scope["project"]), home_of(folder.parents[1])
        if not project.is_relative_to(home):
            return self
        return self._in_project("/".join([".", *project.relative_to(home).parts]))

    def local(self, folder: Path) -> "SkillRecord":
        """Return the reverse of `portable`."""
        project = self.scope.get("project", "")
        if project.partition("/")[0] != ".":
            return self
        return self._in_project(project_label(home_of(folder.parents[1]) / project))

    def _in_project(self, project: str) -> "SkillRecord":
        """Return the record in another project.

        A learner that tells projects apart ends its key with the project.
        """
        key, old = self.key, self.scope["project"]
        if key and key.endswith(f" {old}"):
            key = key.removesuffix(old) + project
        return self.model_copy(update={"scope": self.scope | {"project": project}, "key": key})


def read_record(folder: Path) -> SkillRecord | None:
    path = folder / RECORD_FILE
    if not path.is_file():
        return None
    advice = "Correct it, or restore it from git."
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES).decode("utf-8-sig")
        written_as = _Versioned.model_validate_json(text).format
        if written_as > FORMAT:
            raise EtudeError(
                f"{path} has format {written_as}, and this Etude reads up to {FORMAT}. "
                "Upgrade Etude."
            )
        return SkillRecord.model_validate_json(text).local(folder)
    except OSError as error:
        raise EtudeError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise EtudeError(f"{path} is not UTF-8 text. {advice}") from None
    except ValidationError as error:
        if "<<<<<<<" in text:
            raise EtudeError(f"{path} has a merge conflict. Keep either side.") from None
        first = error.errors()[0]
        raise EtudeError(
            f"{': '.join(map(str, (path, *first['loc'], first['msg'])))}. {advice}"
        ) from None


def current_records(
    db: Transaction, names: Collection[str] | None = None
) -> dict[str, SkillRecord]:
    """Return what each skill's folder should record."""
    records, origins = {}, db.versions.origins(names)
    for fields in db.checkouts.wanted_records(names):
        if (origin := origins.get(fields["name"])) and origin.is_shared:
            fields |= {"origin": origin.location, "commit": origin.commit}
        records[fields["name"]] = SkillRecord(**fields)
    return records


def stored_record(text: str | None) -> SkillRecord | None:
    """Return the record whose `text` a checkout holds."""
    return SkillRecord.model_validate_json(text) if text else None


def means(written: SkillRecord | None, wanted: SkillRecord) -> bool:
    """Return whether a folder with the wanted files needs no other record than it has."""
    dropped_in = SkillRecord(name=wanted.name, author=PERSON, state="active", state_set_by=PERSON)
    meant = (written or dropped_in).describing(wanted.name, wanted.hash)
    return meant.model_copy(update={"executables": wanted.executables}) == wanted


def home_of(library: Path) -> Path:
    """Return the folder that holds a library, as a `project` label spells it."""
    return Path(project_label(library)).parent


class _Versioned(BaseModel):
    format: int = FORMAT
