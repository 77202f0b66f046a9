"""What a newcomer meets first: the list of commands, and the answer to a mistyped value."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.core import TyperArgument

import etude
from docs.generate import reference

COMMANDS = dict(reference.every_command())
SHELLS = [
    path
    for shell in ("cli", "serve")
    for path in Path(etude.__file__).with_name(shell).rglob("*.py")
]
PARTS = ("store", "solver", "models", "advisor")
CHECKED = [
    pytest.param(path, param, id=f"{path} {param.name}")
    for path, command in COMMANDS.items()
    for param in command.params
    if param.type_descriptor.is_choice
    or param.type_descriptor.annotation in (int, float, list[int])
]


def test_help_opens_with_the_common_commands_and_lists_all_under_headings(cli):
    sections = re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", cli("--help").stdout, re.MULTILINE)
    (heading, common), *others = (
        (heading, re.findall(r"^  (\w+)", rows, re.MULTILINE)) for heading, rows in sections
    )
    listed = [name for _, names in others for name in names]
    assert heading == "Most used" and common[0] == "learn" and len(common) == 10
    assert len(listed) == len(set(listed)) == 48 and set(common) < set(listed)


def test_help_loads_no_store_and_no_use_case():
    script = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import etude.__main__"
    )
    done = subprocess.run([sys.executable, "-Pc", script, "--help"], capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "etude.cli.skills" in loaded and not loaded & {"sqlalchemy", "numpy", "etude.library"}


@pytest.mark.parametrize(("path", "param"), CHECKED)
def test_every_mistyped_number_or_choice_is_explained(path, param, cli):
    typed = [param.opts[0], "wrong"]
    if isinstance(param, TyperArgument):
        arguments = [p for p in COMMANDS[path].params if isinstance(p, TyperArgument)]
        typed = [*["1"] * arguments.index(param), "wrong"]
    done = cli(*path.split(), *typed)
    assert done.returncode == 2
    assert re.search(r": 'wrong' is not (a (whole )?number|[\w, -]+ or \w+)", done.stderr)


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("stats --days 0", "'--days': '0' is not a whole number of 1 or more."),
        ("stats --days 1.5", "'1.5' is not a whole number of 1 or more."),
        ("stats --days 2026-01-01", "'2026-01-01' is not a whole number of 1 or more."),
        ("stats --days 三", "'三' is not a whole number of 1 or more."),
        ("train --reuse -1", "'-1' is not a number of 0 or more."),
        ("episodes --outcome won", "'won' is not success, failure or unknown."),
        ("plan sell --motivation top", "'top' is not low, normal or high."),
        ("curate apply 1 two", "'two' is not a whole number"),
        ("learn --scope shop", "--scope 'shop' is not LABEL=VALUE."),
    ],
)
def test_the_answer_quotes_the_value_and_says_what_is_taken(typed, told, cli):
    assert told in cli(*typed.split()).stderr


def test_no_shell_reaches_past_the_use_cases():
    """import-linter sees what a shell imports. This sees what it takes from an opened library."""
    reached = [
        f"{path.name}:{node.lineno} {node.attr}"
        for path in SHELLS
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
        and (owner := ast.unparse(node.value)) not in ("self", "os")
        and (re.match("_[a-z]", node.attr) or (owner.endswith("opened") and node.attr in PARTS))
    ]
    assert SHELLS and reached == []
