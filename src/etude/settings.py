"""A library's settings, kept in `etude.toml`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

import tomlkit
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from tomlkit.exceptions import TOMLKitError

from etude.errors import EtudeError
from etude.text.decoding import decode_text

FORMAT = 2
FILE_NAME = "etude.toml"
DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"

TEMPLATE = f"""\
format = {FORMAT}

# Tools that change nothing, as globs. Every other tool counts as a write.
read_only = []

# Writes that Etude may make by itself, from an active skill.
may_write = []

# Without a model, Etude learns only what needs none.
# model = "provider:name"

# Past a tool's limits, Etude leaves the write to the model.
# [limits.refund]
# per_hour = 20
# max.amount = 200
"""

_CAUSES = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "give a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "give a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "give true or false"),
    **dict.fromkeys(("pattern_type", "pattern_regex"), "give regular expressions, in quotes"),
    "string_type": "give text, in quotes",
    "tuple_type": 'give a list, such as ["a", "b"]',
    "dict_type": "give a table, such as [limits.refund] with max.amount = 200",
    "literal_error": "give {expected}",
    "greater_than": "give a number above {gt}",
    "greater_than_equal": "give {ge} or more",
    "less_than_equal": "give {le} or less",
    "value_error": "{error}",
}
"""What to say about a wrong setting, by the type of pydantic's error."""


def split_globs(value: str | Iterable[str]) -> tuple[str, ...]:
    """Return globs from how people type them: a list, or one text with commas."""
    texts = [value] if isinstance(value, str) else value
    return tuple(glob for text in texts for glob in re.split(r"[\s,，]+", text) if glob)


def _from_text(value: object) -> object:
    return split_globs(value) if isinstance(value, str) else value


def _none_as_empty(value: object) -> object:
    return "" if value == "none" else value


def _not_true_or_false(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a whole number")
    return value


def _from_percent(value: object) -> object:
    percent = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*[%％]\s*", str(value))
    return float(percent[1]) / 100 if percent else value


def _with_dotted_keys(value: object) -> object:
    """Return a table with its inner tables flattened, since TOML reads `a.b = 1` as one."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, object] = {}
    for key, entry in value.items():
        inner = _with_dotted_keys(entry)
        if isinstance(inner, dict) and inner:
            flat |= {f"{key}.{path}": leaf for path, leaf in inner.items()}
        else:
            flat[key] = inner
    return flat


Globs = Annotated[tuple[str, ...], BeforeValidator(_from_text)]
_Share = Annotated[float, BeforeValidator(_from_percent)]
_Largest = Annotated[float, Field(ge=0)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RoleModels(_Table):
    agent: str | None = None
    learner: str | None = None
    judge: str | None = None
    writer: str | None = None
    """A model from `etude train`, as `local:FOLDER`, to write programs in the learner's place."""


class Budget(_Table):
    task_calls: int = Field(default=40, ge=0)
    task_tokens: int = Field(default=400_000, ge=0)
    learning_calls: int = Field(default=200, ge=0)
    learning_tokens: int = Field(default=1_000_000, ge=0)
    prompt_tokens: int = Field(default=4000, ge=200)
    """Episodes are shortened to this, in each question."""
    window_tokens: int = Field(default=64_000, ge=1500)
    """The most that the agent's prompt may hold. A longer conversation is paged."""
    reply_tokens: int = Field(default=4096, gt=0)
    """For one turn of the agent. A weak model may repeat itself until it is stopped."""
    timeout_seconds: float = Field(default=600, gt=0)


class Limits(_Table):
    """For one run of a program, with the skills that it calls."""

    seconds: float = Field(default=10, gt=0)
    """The time that tools take does not count."""
    megabytes: int = Field(default=256, gt=0)
    calls: int = Field(default=1000, ge=0)
    depth: int = Field(default=100, gt=0)


class ToolLimits(_Table):
    """For Etude's writes to one tool."""

    per_hour: Annotated[int | None, BeforeValidator(_not_true_or_false)] = Field(default=None, ge=0)
    """In any 60 minutes, by all that use the library."""
    max: Annotated[dict[str, _Largest], BeforeValidator(_with_dotted_keys)] = {}
    """The largest value of each argument, whatever its sign. `a.b` is the field `b` of `a`."""


class Learning(_Table):
    forms: tuple[Literal["pipeline", "workflow", "strategy", "program"], ...] = (
        "pipeline",
        "workflow",
        "strategy",
    )
    from_failures: bool = True
    """Whether a model draws lessons from failed episodes too."""
    episodes: int = Field(default=20, ge=0)
    """How many episodes of a scope a model studies."""
    trust_judge: bool = False
    """Whether a run that only a model calls a success may teach a pipeline that writes."""
    facts: bool = True
    """Whether a model looks for facts in what users say."""


class Strategies(_Table):
    motivation: Literal["low", "normal", "high"] = "normal"
    """How much effort a goal of priority 0 gets."""


class Prices(_Table):
    """In dollars for a million tokens. Without them, a model's list prices are used."""

    input: float | None = Field(default=None, ge=0)
    output: float | None = Field(default=None, ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    """For input that is read from the provider's prompt cache."""
    cache_write: float | None = Field(default=None, ge=0)
    """For input that is written to that cache."""
    model: str | None = None
    """The one that the user's own agent calls, if it is not Etude's."""

    @model_validator(mode="after")
    def _both_or_neither(self) -> "Prices":
        if (self.input is None) != (self.output is None):
            raise ValueError("give both input and output")
        return self


class Settings(_Table):
    format: int = FORMAT
    read_only: Globs = ()
    may_write: Globs = ()
    redact: tuple[re.Pattern[str], ...] = ()
    retention_days: int | None = Field(default=None, gt=0)
    holdout: _Share = Field(default=0, ge=0, le=0.5)
    """The share of conversations from which each learned skill is withheld."""
    audit: _Share = Field(default=0.05, ge=0, le=1)
    """In `act` mode, the share of conversations whose writes go to the model, for comparison."""
    limits: dict[str, ToolLimits] = {}
    """By the name of a tool, or a glob."""
    embedder: Annotated[str, BeforeValidator(_none_as_empty)] = DEFAULT_EMBEDDER
    model: str | None = None
    models: RoleModels = RoleModels()
    budget: Budget = Budget()
    learning: Learning = Learning()
    programs: Limits = Limits()
    strategies: Strategies = Strategies()
    prices: Prices = Prices()


def load_settings(folder: Path) -> Settings:
    return parse_settings(settings_text(folder / FILE_NAME), str(folder / FILE_NAME))


def parse_settings(text: str, path: str) -> Settings:
    """Return the settings in TOML text, or raise EtudeError naming `path` and the setting."""
    values = _parse_toml(text, path).unwrap()
    written_as = values.get("format", FORMAT)
    if isinstance(written_as, int) and written_as > FORMAT:
        raise EtudeError(
            f"{path} has format {written_as}, and this Etude reads up to {FORMAT}. Upgrade Etude."
        )
    if isinstance(written_as, int):
        values["format"] = FORMAT  # Each format has only added settings
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = _CAUSES.get(first["type"], "this value is not allowed").format(
            **first.get("ctx", {})
        )
        place = [part for part in first["loc"] if isinstance(part, str)]
        is_a_limit = place[0] == "limits"
        table = ToolLimits() if is_a_limit else getattr(Settings(), place[0], None)
        known = ", ".join(dict(table) if isinstance(table, _Table) else Settings.model_fields)
        if first["type"] == "extra_forbidden" and is_a_limit and isinstance(first["input"], dict):
            name = ".".join(place[1:])
            cause = f'no such setting; if {name} is a tool, write [limits."{name}"]'
        elif first["type"] == "extra_forbidden":
            cause = f"no such setting; the settings are {known}"
        elif first["type"] == "model_type":
            name = "limits.TOOL" if is_a_limit else place[0]
            cause = f"this is a table, [{name}], with the settings {known}"
        raise EtudeError(f"{path}: {'.'.join(place)}: {cause}. Correct that line.") from None


def save_settings(folder: Path, **changes: object) -> None:
    """Change some settings, keeping the person's comments and layout."""
    path = folder / FILE_NAME
    write_settings(folder, changed_settings(settings_text(path), changes, str(path)))


def changed_settings(text: str, changes: Mapping[str, object], path: str = FILE_NAME) -> str:
    """Return the TOML text with these changes, keeping its comments and layout."""
    document = _parse_toml(text, path)
    document.update(changes)
    return tomlkit.dumps(document)


def settings_text(path: Path) -> str:
    """Return the text of a settings file, or the template if there is no such file."""
    try:
        return decode_text(path.read_bytes()) if path.exists() else TEMPLATE
    except UnicodeDecodeError:
        raise EtudeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def write_settings(folder: Path, text: str) -> None:
    """Replace a library's settings file, by renaming so that nobody sees it half written."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{FILE_NAME}.new"
    draft.write_text(text, encoding="utf-8")
    draft.replace(folder / FILE_NAME)


def _parse_toml(text: str, path: str) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(text)
    except TOMLKitError as error:
        cause = str(error).replace(
            "character: '\\x00'", "end, with a bracket or a quote still open,"
        )
        raise EtudeError(f"{path} is not valid TOML: {cause}. Correct that line.") from None
