"""The manual's examples run, and what it names exists. See docs/architecture.md."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import etude
from docs.generate import reference
from etude.labs.experiments.arms import arms_named
from etude.settings import parse_settings
from etude.skills.pipeline import parse_pipeline
from etude.skills.strategy import parse_strategy
from etude.skills.workflow import parse_workflow
from examples import shop

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = dict(reference.every_command())
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

READERS = {
    "pipeline.json": lambda path: parse_pipeline(path.read_bytes(), path.name),
    "strategy.json": lambda path: parse_strategy(path.read_bytes(), path.name),
    "workflow.json": lambda path: parse_workflow(path.read_bytes(), path.name),
    "arms.toml": lambda path: arms_named([str(path)]),
    "skill.py": lambda path: compile(path.read_text("utf-8"), path.name, "exec"),
}


def blocks(page):
    """Each with its language, and the file that it is written to, if any."""
    pattern = r"^```(\w*)(?: file=(\S+))?\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.S | re.M)


def has_examples(page):
    return any(language not in ("", "sh", "jsonl") for language, _, _ in blocks(page))


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def squeezed(text):
    return " ".join(text.split())


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


@each_page
def test_commands_and_their_options_exist(page):
    for line in re.findall(r"(?:^|^\$ |`)etude ([a-z][^`\n]*)", page.read_text("utf-8"), re.M):
        words = shlex.split(line, comments=True)
        command = COMMANDS.get(" ".join(words[:2])) or COMMANDS[words[0]]
        known = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


@each_page
def test_benchmarks_that_are_named_exist(page):
    for name in re.findall(r"make bench-([a-z]+)", page.read_text("utf-8")):
        assert list(ROOT.glob(f"benchmarks/{name}*")), name


@pytest.mark.parametrize("name", ["methods.md", "architecture.md"])
def test_code_that_is_named_exists(name):
    text = (ROOT / "docs" / name).read_text("utf-8")
    paths = re.findall(r"`([a-z][\w/]*(?:/|\.py))`", text)
    assert len(paths) > 15
    assert [
        p for p in paths if not any((at / p).exists() for at in (ROOT / "src/etude", ROOT))
    ] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, demo_shop, cli, scripted, monkeypatch):
    if "$ etude learn runs.jsonl" in page.read_text("utf-8"):
        shutil.rmtree(".etude")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.defpath]))
    names = {"etude": etude, "shop": shop, "task": "Cancel order 1042", "scope": {}}
    for language, file, text in blocks(page):
        if file:
            (path := Path(file)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
            READERS.get(path.name, str)(path)
        elif language == "python":
            names["library"] = names.get("library") or etude.Library()
            exec(text, names)
        elif language == "console":
            run_session(text, cli)
        elif language == "toml":
            parse_settings(text, page.name)
        elif language == "json":
            json.loads(text)


def run_session(text, cli):
    for exchange in re.split(r"(?m)^\$ ", text)[1:]:
        command, *lines = exchange.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        done = cli(*arguments)
        assert program == "etude"
        assert done.returncode == 3 * ("Handed back:" in exchange), done.stdout + done.stderr
        for line in lines:
            pattern = ".*".join(re.escape(squeezed(part)) for part in line.split("…"))
            assert re.search(pattern, squeezed(done.stdout)), f"{line}\nis not in\n{done.stdout}"


def test_the_example_pipeline_does_its_task():
    [text] = (text for _, file, text in blocks(ROOT / "docs" / "pipelines.md") if file)
    Path("cancel").mkdir()
    Path("cancel/SKILL.md").write_text("---\nname: cancel\ndescription: Cancels an order.\n---\n")
    Path("cancel/pipeline.json").write_text(text)
    library = etude.Library(read_only=["get_*"], may_write=["cancel_order"])
    library.add("cancel")
    tools = {"get_order": lambda order_id: {"status": "pending"}, "cancel_order": dict}
    calls = library.solve("Cancel order 7", tools).episode.calls
    assert [(call.name, call.arguments) for call in calls][1:] == [
        ("cancel_order", {"order_id": "7"})
    ]
