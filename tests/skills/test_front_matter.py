import re
import tempfile
from pathlib import Path

import pytest
import skills_ref
from hypothesis import example, given, settings
from hypothesis import strategies as st

from etude import EtudeError
from etude.skills.front_matter import parse_front_matter
from etude.skills.inert import inert
from etude.skills.sanitise import strict
from etude.skills.skill import Skill, skill_markdown
from etude.skills.standard import faults, standard_name

CLEAN = "---\nname: refund\ndescription: 退款 an order\n---\nBody\n"

PIECES = ["---", "!", "`", "```", "$ARGUMENTS", "\n", "\r", ": ", " #", '"', "'", "\\", "x" * 600]
PIECES += ["[", "]", "{", "&a ", "*a", "- ", "|", ">", " ", "\t", "? ", "=", "<<", "...", "\ufeff"]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join)
KEYS = st.sampled_from(["name", "description", "metadata", "compatibility", "tags", "  inner"])


def parse(text):
    return parse_front_matter(text.encode(), "SKILL.md")


def validated(name, content):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, name)).mkdir()
        (folder / "SKILL.md").write_bytes(content)
        assert skills_ref.validate(folder) == []
        return skills_ref.read_properties(folder)


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + CLEAN, "\n\n" + CLEAN, CLEAN.replace("---", "---  "), CLEAN.replace("\n", "\r\n")],
)
def test_ordinary_ways_to_save_a_file_change_nothing(text):
    document = parse(text)
    assert (document.fields, document.body) == (parse(CLEAN).fields, "Body\n")
    assert faults("refund", document) == []


@pytest.mark.parametrize(
    "value", ["Use when: a PDF", "*.pdf files", "[beta] tool", "!important thing", '"A" or B', "*x"]
)
def test_a_value_that_needed_quotes_is_read_as_text(value):
    document = parse(f"---\ndescription: {value}\ntags: [a]\n---\n")
    assert document.fields == {"description": value, "tags": ["a"]}
    assert "needs quotes" in document.warnings[0]


@pytest.mark.parametrize("gap", ["\n  ", " \n\t", " Plan.\n\n  "])
def test_a_colon_is_mended_on_any_line_of_a_value(gap):
    text = f"---\ndescription:{gap}Ask first.\n  Use when: a plan\nmetadata:\n  by: A: B\n---\n"
    fields = parse(text).fields
    assert fields["description"].endswith("Ask first. Use when: a plan")
    assert fields["metadata"] == {"by": "A: B"}


def test_no_break_spaces_are_read_as_spaces():
    assert parse(CLEAN.replace(" ", "\xa0")).fields == parse(CLEAN).fields


def test_a_repeated_field_is_pointed_out():
    assert "more than once" in parse("---\nname: a\nname: b\n---\n").warnings[0]


@pytest.mark.parametrize(
    ("front", "cause"),
    [
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", "alias"),
        ("a: &a [*a]", "alias"),
        ("a: !!python/object/apply:print [x]", "tag"),
        ("a: " + "[" * 30_000, "limit of 16 levels"),
        ("- " * 30_000, "limit of 16 levels"),
        ("a: " + "x" * 70_000, "limit of 64,000"),
        ("just words", "field: value"),
        ("name: a\n}\n", "SKILL.md:3"),
    ],
    ids=range(8),
)
def test_refusals(front, cause):
    with pytest.raises(EtudeError, match=cause):
        parse(f"---\n{front}\n---\n")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "gb18030"])
def test_another_encoding_is_named(encoding):
    with pytest.raises(EtudeError, match="Save it as UTF-8"):
        parse_front_matter(CLEAN.encode(encoding), "SKILL.md")


@pytest.mark.parametrize("text", ["!`id`", "```!\nid", "!$ARGUMENTS`id`", "``$0`$1!\nid", "~~~ !"])
def test_no_command_is_left_when_placeholders_are_filled(text):
    filled = re.sub(r"\$(ARGUMENTS|\d)", "", inert(text))
    assert not re.search(r"!`|(```|~~~) *!", filled)
    assert inert(inert(text)) == inert(text)


@pytest.mark.slow
@settings(max_examples=200)
@given(TEXT, TEXT)
def test_a_learned_skill_is_valid_and_inert_whatever_its_text(description, body):
    content = skill_markdown("refund", description, body)
    read = validated("refund", content)
    assert (inert(description.strip()) or "refund").startswith(read.description.rstrip("…"))
    assert len(read.description) >= min(len(description.strip()), 1024)
    assert not re.search(rb"!`|```!", content.replace(b"$ARGUMENTS", b""))
    assert faults("refund", parse_front_matter(content, "SKILL.md")) == []


@pytest.mark.slow
@settings(max_examples=400)
@example([("description", "=")], "refund")
@given(st.lists(st.tuples(KEYS, TEXT), max_size=3), st.just("refund") | st.text(max_size=70))
def test_any_front_matter_is_refused_or_exported_valid(entries, name):
    lines = dict([("name", "refund"), ("description", "d"), *entries])
    content = "".join(["---\n", *(f"{k}: {v}\n" for k, v in lines.items()), "---\nBody"]).encode()
    try:
        document = parse_front_matter(content, "SKILL.md")
    except EtudeError:
        return
    contents, _ = strict(
        Skill(name, "", "guide", {"SKILL.md": content}, "person"), standard_name(name)
    )
    read = validated(standard_name(name), contents.files["SKILL.md"])
    assert read.description[:1000] == document.description[:1000]
