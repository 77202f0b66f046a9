"""`SKILL.md`: read as leniently as clients read it, and written as the validator wants it."""

import json
import re
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import yaml

from etude.errors import EtudeError
from etude.text.decoding import decode_text, is_utf8, storable

MAX_CHARACTERS = 64_000
MAX_NESTING = 16

Value: TypeAlias = "str | list[Value] | dict[str, Value]"
"""Scalars stay as they were typed, so `version: 1.10` and `name: no` are text."""

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING} levels. Flatten it"
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$\n?", re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+):(.*(?:(?:\n[ \t]*)*\n[ \t]+\S.*)*)", re.MULTILINE)
"""A field and its value, which goes on over the indented lines below it."""
_FIELD_LINE = re.compile(r"^([ \t]+[\w-]+):[ \t]+(\S.*)", re.MULTILINE)
_NAME_LINE = re.compile(rb"\A(\W*?---[ \t]*(?:[\r\n](?!---)[^\r\n]*)*?[\r\n]name:)[^\r\n]*")


@dataclass(frozen=True)
class SkillDocument:
    fields: Mapping[str, Value]
    body: str
    warnings: tuple[str, ...] = ()
    """What had to be forgiven to read it. `standard.faults` judges the fields themselves."""
    plain: bool = False
    """Whether the validator's small subset of YAML reads these bytes in the same way."""
    commented: bool = False

    def text(self, field: str) -> str:
        """Return a field's value as text, or nothing if it is absent."""
        return as_text(self.fields.get(field, "")).strip()

    @property
    def description(self) -> str:
        """The description or, where there is none, the first line of the body."""
        lines = (line.strip("#*->=` \t") for line in self.body.splitlines())
        return self.text("description") or next(filter(None, lines), "")[:200]


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def parse_front_matter(content: bytes, place: str) -> SkillDocument:
    """Return the fields and the body of a `SKILL.md`.

    Raises EtudeError, naming `place`, for what cannot be read or is past the limits.
    """
    text = _utf8_text(content, place)
    opening = _OPENING.match(text)
    if not opening:
        return SkillDocument({}, text, ("it has no front matter",))
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise EtudeError(f"{place}: the front matter never ends. Close it with a line of ---.")
    source = text[opening.end() : closing.start()]
    if len(source) > MAX_CHARACTERS:
        raise EtudeError(
            f"{place}: the front matter is over the limit of {MAX_CHARACTERS:,} characters. "
            "Move the long part into the body."
        )
    warnings = []
    try:
        fields, plain, repeated = _load(source, place)
    except yaml.YAMLError as error:
        # libyaml looks ahead, and may reach its own limit before it reports the first bracket.
        if "nesting depth" in str(error):
            raise EtudeError(f"{place}: the front matter {_TOO_DEEP}.") from None
        mended = _ENTRY.sub(_quoted_if_unreadable, source.replace("\N{NO-BREAK SPACE}", " "))
        try:
            fields, _, repeated = _load(mended, place)
        except yaml.YAMLError:
            raise _unreadable(error, place, opening[0].count("\n")) from None
        plain = False
        warnings.append("its front matter is not valid YAML: a value needs quotes, or plain spaces")
    warnings += [f"`{key}` is given more than once, and the last one counts" for key in repeated]
    plain &= content.startswith(b"---") and not re.search(r"---|[\t\x85\u2028\u2029]", source)
    commented = source.count("#") > as_text(fields).count("#")
    return SkillDocument(fields, text[closing.end() :], tuple(warnings), plain, commented)


def _utf8_text(content: bytes, place: str) -> str:
    """Return the text, or raise EtudeError unless it is UTF-8, which is all that clients read."""
    not_utf8 = EtudeError(f"{place} is not UTF-8 text. Save it as UTF-8.")
    if not is_utf8(content):
        raise not_utf8
    try:
        text = decode_text(content)
    except UnicodeDecodeError:
        raise not_utf8 from None
    if "\0" in text:
        raise EtudeError(f"{place} is not UTF-8 text: it holds NUL bytes. Save it as UTF-8.")
    return text


def render(fields: Mapping[str, Value], body: str) -> bytes:
    """Return a `SKILL.md` in block style. The fields are read back exactly, whatever they hold."""
    front = yaml.dump(
        dict(fields), Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=sys.maxsize
    )
    # The validator ends the front matter at any ---, even within a value.
    front = front.replace("---", r"--\x2d")
    return storable(f"---\n{front}---\n{body}").encode()


def with_name(content: bytes, name: str) -> bytes:
    """Return a `SKILL.md` whose `name`, if it has one, is this. No other byte changes."""
    value = name if re.fullmatch(r"[a-z][\w-]*", name) else json.dumps(name, ensure_ascii=False)
    return _NAME_LINE.sub(lambda found: found[1] + f" {value}".encode(), content)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        text = storable(text)
        needs_escapes = "---" in text or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_escapes else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def _load(source: str, place: str) -> tuple[dict[str, Value], bool, list[str]]:
    """Return the fields, whether they are plainly written, and the keys that are repeated."""
    plain = _screen(source, place)
    root = yaml.compose(source, _LOADER)
    if root is None:
        return {}, plain, []
    if not isinstance(root, yaml.MappingNode):
        raise yaml.YAMLError("it should be lines of `field: value`")
    repeated: list[str] = []
    return _mapping(root, repeated), plain and not repeated, repeated


def _mapping(node: yaml.MappingNode, repeated: list[str]) -> dict[str, Value]:
    pairs = [(as_text(_value(key, repeated)), _value(item, repeated)) for key, item in node.value]
    repeated += [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
    return dict(pairs)


def _value(node: yaml.Node, repeated: list[str]) -> Value:
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, repeated)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, repeated) for item in node.value]
    return str(node.value)


def _screen(source: str, place: str) -> bool:
    """Refuse hostile YAML before anything is built from it, and return whether it is plain."""
    depth, plain, anchors = 0, True, set()
    for event in yaml.parse(source, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        anchor, tag = getattr(event, "anchor", None), getattr(event, "tag", None)
        refusal = None
        if depth > MAX_NESTING:
            refusal = _TOO_DEEP
        elif isinstance(event, yaml.AliasEvent) and anchor in anchors:
            refusal = f"uses the YAML alias *{anchor:.80}, which is refused. Write the value out"
        elif tag and not tag.startswith("!"):
            refusal = f"uses the YAML tag {tag:.80}, which is refused. Write a plain value"
        if refusal:
            raise EtudeError(f"{place}: the front matter {refusal}.")
        if tag:
            raise yaml.YAMLError("a value that starts with ! needs quotes")
        anchors.add(anchor)
        plain &= not anchor and not getattr(event, "flow_style", False)
        plain &= getattr(event, "value", None) not in ("=", "<<")  # not text, to the validator
    return plain


def _quoted_if_unreadable(entry: re.Match[str]) -> str:
    """Return an entry, with its value in quotes if YAML cannot read it as it is.

    Clients take a value that YAML cannot, such as `Use when: a PDF arrives`, as text.
    """
    if _is_readable(entry[0]):
        return entry[0]
    first_line, _, below = entry[2].partition("\n")
    if entry[1] != "description" and not first_line.strip() and _FIELD_LINE.match(below):
        mapping = _FIELD_LINE.sub(_quoted_if_unreadable, entry[0])
        if _is_readable(mapping):
            return mapping
    return f"{entry[1]}: {json.dumps(' '.join(entry[2].split()), ensure_ascii=False)}"


def _is_readable(source: str) -> bool:
    try:
        _load(source, "")
    except EtudeError:
        pass  # Left as it is, to be refused with its place.
    except yaml.YAMLError:
        return False
    return True


def _unreadable(error: yaml.YAMLError, place: str, lines_before: int) -> EtudeError:
    cause = str(error).splitlines()[0]
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        place, cause = f"{place}:{lines_before + error.problem_mark.line + 1}", str(error.problem)
    return EtudeError(f"{place}: the front matter is not valid YAML: {cause}. Correct it.")
