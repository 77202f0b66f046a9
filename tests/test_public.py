"""Programs keep working: whatever has been public stays, and nothing becomes public by accident."""

import ast
import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

import etude
from docs.generate import DOCS, limits, pinned, reference, surface
from etude.cli import usage
from etude.settings import Settings

COMMANDS = dict(reference.every_command())
SOURCE = Path(etude.__file__).parent
SERVERS = {"chat", "mcp", "proxy", "ui", "worker"}


def parts(names):
    return {(name, part) for name, own in names.items() for part in ["", *own]}


def test_the_public_surface_is_the_pinned_one():
    now, before = parts(reference.names()), parts(pinned())
    assert not before - now, "This was public, and programs may rest on it. Put it back."
    assert not now - before, "This would be public for good. If it should be, `make reference`."


@pytest.mark.parametrize("module", [reference, limits], ids=["reference", "limits"])
def test_generated_pages_are_current(module):
    page = DOCS / f"{module.__name__.rpartition('.')[2]}.md"
    assert page.read_text("utf-8") == module.page(), "Run `make reference`."


@pytest.mark.parametrize("title", surface.RETURNED)
def test_returned_objects_have_their_attributes(title):
    kind, attributes = surface.RETURNED[title]
    declared = {name for one in kind.__mro__ for name in vars(one).get("__annotations__", ())}
    assert attributes.keys() <= declared | set(dir(kind))


def test_settings_variables_routes_and_headers_are_those_of_the_code():
    code = "\n".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    assert surface.SETTINGS.keys() == dict(reference.defaults(Settings())).keys()
    assert surface.VARIABLES.keys() == set(re.findall(r'"(ETUDE_[A-Z_]+)"', code))
    assert surface.HEADERS.keys() == set(re.findall(r'"(X-Etude-\w+)"', code))
    routes = re.findall(r'f"{PREFIX}(\w+)"', (SOURCE / "serve/proxy/routes.py").read_text("utf-8"))
    assert {route.partition("/etude/")[2] for route in surface.ROUTES} == set(routes)


@pytest.mark.parametrize("path", COMMANDS)
def test_help_is_whole_and_easy_to_scan(path):
    command = COMMANDS[path]
    rows = usage.parameters(command)
    assert len(usage.summary(command)) <= 64, "`etude --help` has one line for it"
    assert [typed for typed, meaning in rows if not meaning] == []
    shared = {typed.split()[0] for typed, _ in rows}
    assert "--library" in shared or path == "copy"
    assert "--json" in shared or path in SERVERS


@pytest.mark.parametrize("path", ["", "solve", "facts", "facts add"])
def test_help_is_plain_text(path, cli):
    text = cli(*path.split(), "--help").stdout
    assert text.startswith(f"Usage: etude {path}") and not re.search(r"<\w+|[│{]\w+[ }]\s", text)
    assert path or ("\nLearn:\n  learn " in text and "hook " not in text)


def test_the_version_is_told(cli):
    assert re.fullmatch(r"etude \d+\.\d+\.\d+\n", cli("--version").stdout)


def has(data, path):
    """In the first item of each list, which must have one."""
    for key in path.replace("[]", ".0").strip(".").split("."):
        if key == "0" and isinstance(data, list) and data:
            data = data[0]
        elif isinstance(data, dict) and key in data:
            data = data[key]
        else:
            return False
    return True


@pytest.mark.slow
def test_json_has_its_public_keys(demo_shop, cli):
    for name in ("notes", "notes-again"):
        Path("own", name).mkdir(parents=True)
        Path("own", name, "SKILL.md").write_text(f"---\nname: {name}\ndescription: Notes\n---\nHi")
    Path("few.jsonl").write_text("".join(Path("runs.jsonl").read_text().splitlines(True)[:5]))
    Path("trials.py").write_text("tasks = range(8)\ntrial = lambda task, with_skill: with_skill")
    lines = """
        learn few.jsonl --library other --read-only 'get_*,find_*,list_*'
        forecast few.jsonl --library other
        solve 'Cancel order 1042' --tools examples/shop.py
        run track-order order_id=1002 --tools examples/shop.py
        skills
        show cancel-order
        episodes
        recall cancel order
        stats
        evaluate cancel-order --trial trials.py:trial --tasks trials.py:tasks
        history cancel-order
        retire cancel-order
        approve cancel-order
        rollback cancel-order 1
        add own
        lint
        curate
        retire notes
        reject notes
        export out
        teach 'When a customer is angry, calm them first.'
        why 'You people are useless!'
        facts add The shop closes at six.
        facts
        status
        pause
        resume
        check
        copy .etude backup
        forget --user nobody --dry-run
    """
    lacking = {path: keys.split() for path, keys in surface.JSON_KEYS.items()}
    for words in map(shlex.split, lines.strip().splitlines()):
        path = " ".join(words[:2]) if " ".join(words[:2]) in lacking else words[0]
        data = json.loads(cli(*words, "--json").stdout)
        lacking[path] = [key for key in lacking[path] if not has(data, key)]
    assert {path: keys for path, keys in lacking.items() if keys} == {}


def test_each_class_of_the_source_has_a_name_of_its_own(pytestconfig):
    sources = (path.read_bytes() for path in (pytestconfig.rootpath / "src").rglob("*.py"))
    nodes = (node for source in sources for node in ast.parse(source).body)
    classes = (node.name for node in nodes if isinstance(node, ast.ClassDef))
    names = Counter(name for name in classes if not name.startswith("_"))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
