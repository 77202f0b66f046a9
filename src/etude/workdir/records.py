"""What the working copy notes about each skill, so that a clone needs no database."""

import json
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from etude.episodes.metadata import project_label
from etude.errors import EtudeError
from etude.skills.folder import RECORD_FILE
from etude.skills.skill import Evidence, State
from etude.store.transaction import Transaction

FORMAT = 1
MAX_BYTES = 1_000_000


class SkillRecord(BaseModel):
    """The `.etude.json` of a folder. It has no times or version numbers, which vary by clone."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    name: str
    author: str
    state: State
    state_set_by: str
    held: bool = False
    learner: str | None = None
    key: str | None = None
    scope: dict[str, str] = {}
    hash: str
    executables: tuple[str, ...] = ()
    evidence: Evidence | None = None

    @property
    def text(self) -> str:
        """Equal for equal records."""
        fields = self.model_dump(exclude_defaults=True) | {
            "scope": dict(sorted(self.scope.items()))
        }
        return json.dumps({"format": self.format} | fields, indent=2, ensure_ascii=False) + "\n"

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
    return {fields["name"]: SkillRecord(**fields) for fields in db.checkouts.wanted_records(names)}


def home_of(library: Path) -> Path:
    """Return the folder that holds a library, as a `project` label spells it."""
    return Path(project_label(library)).parent


class _Versioned(BaseModel):
    format: int = FORMAT
