"""The arms of an experiment: the built-in ones, and those of a person's TOML file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from tomlkit.exceptions import TOMLKitError

from etude.agent.approach import Approach
from etude.errors import EtudeError
from etude.llm.questions import Role
from etude.text.decoding import decode_text

FORMAT = 1

MemoryKind = Literal["workflow", "strategy", "guide", "episode"]


class Arm(BaseModel):
    """By default, the whole of ICE."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    pipelines: bool = True
    plans: bool = True
    memory: tuple[MemoryKind, ...] = tuple(sorted(get_args(MemoryKind)))
    items: int = Field(default=1, ge=0)
    retries: int = Field(default=0, ge=0)
    from_failures: bool = True
    outcomes: Literal["check", "judge", "none"] = "check"
    """Who tells the arm how a task ended. The report always goes by the check."""
    accuracy: float = Field(default=1, ge=0, le=1)
    """Below 1, the check's word is flipped the rest of the time, as a poor judge's would be."""
    trust_judge: bool = False
    agent: str | None = None
    learner: str | None = None
    judge: str | None = None

    @field_validator("memory", mode="before")
    @classmethod
    def _in_one_order(cls, value: Any) -> Any:
        forms = [value] if isinstance(value, str) else value
        return sorted(set(map(str, forms))) if isinstance(forms, list | tuple) else forms

    @model_validator(mode="after")
    def _flips_only_the_check(self) -> "Arm":
        if self.accuracy < 1 and self.outcomes != "check":
            raise ValueError('accuracy simulates a judge from the check, so needs outcomes="check"')
        return self

    @property
    def approach(self) -> Approach:
        return Approach(
            pipelines=self.pipelines,
            programs=self.pipelines,
            plans=self.plans,
            memory=frozenset(self.memory),
            items=self.items,
            retries=self.retries,
        )

    @property
    def learning(self) -> dict[str, object]:
        """Its `[learning]` settings. An arm pays to learn only what it would use."""
        texts = [form for form in self.memory if form in ("workflow", "strategy")]
        forms = ["pipeline", *texts] if self.pipelines else texts
        return {
            "forms": forms,
            "from_failures": self.from_failures,
            "trust_judge": self.trust_judge,
        }

    @property
    def roles(self) -> dict[Role, str]:
        return {role: name for role in get_args(Role) if (name := getattr(self, role, None))}


BUILT_IN = {
    "react": Arm(pipelines=False, plans=False, memory=()),
    "pipelines": Arm(plans=False, memory=()),
    "ice": Arm(),
}


def arms_named(names: Sequence[str]) -> dict[str, Arm]:
    """Return the arms with these built-in names or in these files. The first is the baseline."""
    arms: dict[str, Arm] = {}
    for given in names:
        if given not in BUILT_IN and not given.lower().endswith(".toml"):
            raise EtudeError(
                f"There is no arm {given!r}. Name {', '.join(BUILT_IN)}, or a .toml file of arms."
            )
        found = {given: BUILT_IN[given]} if given in BUILT_IN else _read(Path(given))
        for name, arm in found.items():
            if name.casefold() in map(str.casefold, arms):  # Each names a folder
                raise EtudeError(f"Two arms are named {name}. Give each its own name.")
            arms[name] = arm
    return arms


def _read(path: Path) -> dict[str, Arm]:
    try:
        document = tomlkit.parse(decode_text(path.read_bytes())).unwrap()
    except UnicodeDecodeError:
        raise EtudeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except TOMLKitError as error:
        raise EtudeError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    if (found := document.pop("format", FORMAT)) != FORMAT:
        raise EtudeError(
            f"{path} has format {found!r}, and this Etude reads format {FORMAT}. "
            "Correct that line, or upgrade Etude."
        )
    tables = document.pop("arms", None)
    if document or not tables or not isinstance(tables, dict):
        cause = f"{next(iter(document))} is outside any arm" if document else "it has no arms"
        raise EtudeError(f"{path}: {cause}. Start each arm with a line such as [arms.my-arm].")
    return {name: _arm(f"{path}: arms.{name}", name, table) for name, table in tables.items()}


def _arm(place: str, name: str, table: object) -> Arm:
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise EtudeError(f"{place}: name an arm with up to 40 letters, digits, dots and hyphens.")
    if not isinstance(table, dict):
        raise EtudeError(f"{place} is not an arm. Start one with the line [arms.{name}].")
    base = table.pop("like", "ice")
    if not isinstance(base, str) or base not in BUILT_IN:
        raise EtudeError(f"{place}.like: {base!r} is not one of {', '.join(BUILT_IN)}.")
    try:
        return Arm.model_validate(BUILT_IN[base].model_dump() | table)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            cause = f"no such setting; the settings are like, {', '.join(Arm.model_fields)}"
        setting = "".join(f".{part}" for part in first["loc"][:1])
        raise EtudeError(f"{place}{setting}: {cause}. Correct that line.") from None
