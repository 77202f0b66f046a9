"""`etude install`, `uninstall` and `status`, on settings as people really keep them."""

import json
import os
import shlex
import sys
import time
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from serve.clients.acting_client import HOOKS, command_for

import etude
from etude.library.coding.setup import json_text
from etude.library.coding.spool import QueuedTranscript, Spool

LOCAL, MCP, CONFIG = HOOKS["claude-code"], ".mcp.json", ".codex/config.toml"
THEIRS = {
    "permissions": {"allow": ["Bash(ls:*)", "读"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say 'done"}]}], "SessionEnd": []},
    "mcpServers": {"shop": {"command": "shop", "env": {"KEY": "hunter2222"}}},
}
JSON_FILES = {
    "spread": json.dumps(THEIRS, indent=2) + "\n",
    "tabs": json.dumps(THEIRS, indent="\t", ensure_ascii=False),
    "windows": "\ufeff" + json.dumps(THEIRS, indent=4).replace("\n", "\r\n") + "\r\n",
    "one line": json.dumps(THEIRS),
    "by hand": '{ "a" : "b",\n\n    "n": 1.50, "l": [1,2],\n "hooks": {}, "mcpServers": {} }',
    "empty": "{}",
}
COMMENTED = '# Mine\nmodel = "gpt"  # now\n\n[mcp_servers.shop]\ncommand = "shop"\n\n# The end\n'
TOML_FILES = {
    "comments": COMMENTED,
    "windows": "\ufeff" + COMMENTED.replace("\n", "\r\n"),
    "no last newline": 'model = "gpt"',
    "apart": '[mcp_servers.a]\ncommand = "a"\n\n# Mine\n[tui]\nbell = true\n',
    "dotted": 'mcp_servers.shop.command = "shop"\n',
    "only a comment": "# Nothing yet\n",
}


@pytest.fixture(autouse=True)
def library(project):
    etude.Library()
    Path(".etude/etude.toml").write_text('embedder = ""\n')
    return etude.Library()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode() if isinstance(text, str) else text)


def everything():
    """In the project and the home, but for libraries."""
    paths = (path for path in Path.cwd().parent.rglob("*") if ".etude" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def add_guide(library, name, **options):
    write(f"../{name}/SKILL.md", f"---\nname: {name}\ndescription: How to {name}.\n---\nSteps.\n")
    library.add(f"../{name}", **options)


def problems(cli):
    done = cli("status", "--json")
    found = json.loads(done.stdout)["problems"]
    assert done.returncode == bool(found)
    return found


def trust(project):
    """As Codex notes it, for a project and its hooks."""
    tables = [f'[projects."{project}"]\ntrust_level = "trusted"\n']
    for event in ("user_prompt_submit", "stop", "session_end", "session_start", "post_tool_use"):
        key = f"{project / HOOKS['codex']}:{event}:0:0"
        tables.append(f'[hooks.state."{key}"]\ntrusted_hash = "sha256:0"\n')
    write(Path.home() / CONFIG, "".join(tables))


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--user"]])
@pytest.mark.parametrize("client", HOOKS)
def test_install_can_be_repeated_and_uninstall_leaves_no_trace(cli, library, client, options):
    add_guide(library, "deploy")
    options, before = [*options, "--library", ".etude", "--yes"], everything()
    assert "add the UserPromptSubmit hook" in cli("install", client, *options).stdout
    installed = everything()
    assert [path for path in installed if path.match("skills/deploy/SKILL.md")]
    assert "already set up" in cli("install", client, *options).stdout
    assert everything() == installed
    assert "remove the MCP server" in cli("uninstall", client, *options).stdout
    assert everything() == before
    assert "not installed" in cli("uninstall", client, *options).stdout
    assert Path(".etude/skills/deploy").exists()


def test_nothing_changes_without_consent(cli, monkeypatch):
    before = everything()
    refused = cli("install", "claude-code")
    assert refused.returncode == 1 and "add --yes" in refused.stderr
    assert LOCAL in refused.stdout and MCP in refused.stdout
    dry = cli("install", "codex", "--dry-run", "--json", "--library", "../new")
    assert (dry.returncode, json.loads(dry.stdout)["applied"]) == (0, False)
    assert json.loads(dry.stdout)["changes"][0]["what"] == "an empty library"
    assert everything() == before


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked(cli, monkeypatch, answer):
    keys, terminal = os.openpty()
    os.write(keys, f"{answer}\n".encode())
    with os.fdopen(terminal) as stdin, os.fdopen(keys):
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "Make these changes?" in cli("install", "claude-code").stdout
    assert Path(LOCAL).exists() == (answer == "y")


@pytest.mark.parametrize("layout", JSON_FILES)
def test_json_keeps_every_byte_that_was_there(cli, layout):
    text = JSON_FILES[layout]
    for path in (LOCAL, MCP):
        write(path, text)
    before = everything()
    assert "hunter2222" not in cli("install", "claude-code", "--yes").stdout
    for path in (LOCAL, MCP):
        new = Path(path).read_bytes().decode()
        rest = iter(new)
        assert all(character in rest for character in text)
        assert "\r\n" not in text or new.count("\n") == new.count("\r\n")
    assert problems(cli) == []
    cli("uninstall", "claude-code", "--yes")
    assert everything() == before


@pytest.mark.slow
@pytest.mark.parametrize("layout", TOML_FILES)
def test_toml_keeps_its_comments(cli, layout):
    write(CONFIG, text := TOML_FILES[layout])
    assert cli("install", "codex", "--yes").returncode == 0
    new = Path(CONFIG).read_bytes().decode()
    assert new.startswith(text)
    assert "\r\n" not in text or new.count("\n") == new.count("\r\n")
    assert tomllib.loads(new.lstrip("\ufeff"))["mcp_servers"]["etude"]["command"] == sys.executable
    cli("uninstall", "codex", "--yes")
    assert Path(CONFIG).read_bytes().decode() == text


def test_an_inline_table_of_servers_gets_one_more(cli):
    write(CONFIG, text := 'mcp_servers = {shop = {command = "shop"}}  # Mine\n')
    assert cli("install", "codex", "--yes").returncode == 0
    assert list(tomllib.loads(Path(CONFIG).read_text())["mcp_servers"]) == ["shop", "etude"]
    cli("uninstall", "codex", "--yes")
    assert tomllib.loads(Path(CONFIG).read_text()) == tomllib.loads(text)
    assert "# Mine" in Path(CONFIG).read_text()


@pytest.mark.parametrize("addition", ["", "startup_timeout_sec = 30\n"])
def test_uninstall_keeps_what_was_added_since(cli, addition):
    cli("install", "codex", "--yes")
    later = '\n# For the shop\n[mcp_servers.shop]\ncommand = "shop"\n'
    write(CONFIG, Path(CONFIG).read_text() + addition + later)
    hooks = json.loads(Path(HOOKS["codex"]).read_text())
    hooks["hooks"]["Stop"][0]["hooks"].append({"type": "command", "command": "bell"})
    write(HOOKS["codex"], json.dumps(hooks))
    cli("uninstall", "codex", "--yes")
    assert Path(CONFIG).read_text() == later
    left = {"Stop": [{"hooks": [{"type": "command", "command": "bell"}]}]}
    assert json.loads(Path(HOOKS["codex"]).read_text()) == {"hooks": left}


@pytest.mark.parametrize(
    ("client", "path", "content", "cause"),
    [
        ("claude-code", LOCAL, '{\n  // Mine\n  "a": 1}', "line 2 column 3"),
        ("claude-code", MCP, '{"a": 1,}', "is not valid JSON"),
        ("claude-code", MCP, "[" * 100_000, "is not valid JSON"),
        ("claude-code", MCP, "[]", "should hold a JSON object"),
        ("claude-code", MCP, "{}".encode("utf-16"), "is not UTF-8"),
        ("claude-code", LOCAL, '{"hooks": {"Stop": "bell"}}', "hooks.Stop should be a list"),
        ("codex", CONFIG, "model = gpt", "is not valid TOML"),
        ("codex", CONFIG, "mcp_servers = 1", "mcp_servers should be a table"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_understood_is_left_alone(cli, client, path, content, cause):
    write(path, content)
    before, done = everything(), cli("install", client, "--yes")
    assert done.returncode == 1 and path in done.stderr and cause in done.stderr
    assert everything() == before


def test_a_linked_private_file_stays_so(cli):
    write(real := Path.home() / "dotfiles/mcp.json", "{}")
    real.chmod(0o600)
    Path(MCP).symlink_to(real)
    cli("install", "claude-code", "--yes")
    assert Path(MCP).is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert "etude" in real.read_text()


def test_a_server_of_the_persons_with_the_same_name_stays(cli):
    write(MCP, text := '{"mcpServers": {"etude": {"url": "http://localhost:1/mcp"}}}')
    assert "of yours named etude" in cli("install", "claude-code", "--yes").stderr
    cli("uninstall", "claude-code", "--yes")
    assert Path(MCP).read_text() == text


@pytest.mark.slow
def test_skills_that_install_did_not_write_stay(cli, library):
    add_guide(library, "earlier", scope={"user": "ann"})
    cli("export", "--to", "claude-code")
    for name in ("deploy", "edited"):
        add_guide(library, name)
    add_guide(library, "elsewhere", scope={"project": "/other"})
    library.teach("When you commit, be brief.")
    write(".claude/skills/own/SKILL.md", "Mine.")
    cli("install", "claude-code", "--yes")
    folder = Path(".claude/skills")
    assert {path.name for path in folder.iterdir()} == {"earlier", "own", "deploy", "edited"}
    write(folder / "edited/SKILL.md", "Mine now.")
    assert "edited stays" in cli("uninstall", "claude-code", "--yes").stderr
    assert {path.name for path in folder.iterdir()} == {"earlier", "own", "edited"}


@pytest.mark.slow
@pytest.mark.parametrize("client", HOOKS)
def test_a_moved_project_is_diagnosed_and_mended(cli, project, monkeypatch, client):
    cli("install", client, "--yes")
    moved = project.rename(project.with_name("moved $HOME"))
    monkeypatch.chdir(moved)
    trust(moved)
    [problem] = problems(cli)
    assert f"which is gone. Run `etude install {client}` again." in problem
    assert "change the Stop hook" in cli("install", client, "--yes").stdout
    assert problems(cli) == []
    assert str(moved / ".etude") in shlex.split(command_for("Stop", HOOKS[client]))
    cli("uninstall", client, "--yes")
    assert {path.name for path in moved.iterdir()} == {".git", ".etude"}


def test_the_clients_own_variables_say_where_its_files_are(cli, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(Path.home() / "work"))
    cli("install", "Claude", "--user", "--yes", "--library", ".etude")
    assert {path.name for path in Path.home().rglob("*")} == {
        "work",
        "settings.json",
        ".claude.json",
    }


def test_other_clients_and_the_home_folder_are_refused(cli, monkeypatch):
    assert "etude mcp" in cli("install", "cursor", "--yes").stderr
    monkeypatch.chdir(Path.home())
    assert "add --user" in cli("install", "codex", "--yes").stderr


@pytest.mark.slow
def test_status_names_the_next_step(cli, project, monkeypatch):
    assert "Run `etude install claude-code`" in problems(cli)[0]
    cli("install", "codex", "--yes")
    of_project, of_hooks = problems(cli)
    assert "Codex does not trust" in of_project and "open /hooks" in of_hooks
    trust(project)
    assert problems(cli) == []
    assert "have not run yet" in cli("status").stdout

    write(CONFIG, Path(CONFIG).read_text() + "[features]\nhooks = false\n")
    assert "sets hooks = false" in problems(cli)[0]
    cli("uninstall", "codex", "--yes")

    cli("install", "claude-code", "--yes")
    cli("install", "claude-code", "--user", "--yes", "--library", ".etude")
    assert "so both run" in problems(cli)[0]
    cli("uninstall", "claude-code", "--user", "--yes")
    write(".claude/settings.json", '{"disableAllHooks": true}')
    write(LOCAL, Path(LOCAL).read_text().replace(sys.executable, "/gone/python"))
    Path(MCP).unlink()
    desk = Spool(project / ".etude")
    desk.enqueue(QueuedTranscript("some.jsonl"))
    os.utime(desk.queued()[0], (time.time() - 600,) * 2)
    (project / "src").mkdir()
    monkeypatch.chdir("src")
    causes = ["lacks the MCP server", "/gone/python", "disableAllHooks", "no learner is at work"]
    assert all(cause in one for cause, one in zip(causes, problems(cli), strict=True))

    write(project / LOCAL, "{")
    assert "is not valid JSON" in problems(cli)[0]


VALUES = st.recursive(
    st.none() | st.integers() | st.text(',:{}[]"\\ \n安', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"}', max_size=2), inner),
    max_leaves=8,
)


@pytest.mark.slow
@given(VALUES, VALUES, st.sampled_from([None, 0, 2, "\t"]), st.booleans())
def test_a_removal_undoes_an_insertion(theirs, ours, indent, is_tight):
    separators = (",", ":") if is_tight else None
    text = json.dumps({"a": theirs, "b": 1}, indent=indent, separators=separators)
    place, wanted = ["new"], {"a": theirs, "b": 1, "new": ours}
    if isinstance(theirs, list):
        place, wanted = ["a", len(theirs)], {"a": [*theirs, ours], "b": 1}
    elif isinstance(theirs, dict):
        place, wanted = ["a", "new"], {"a": theirs | {"new": ours}, "b": 1}
    changed = json_text.put(text, place, ours)
    assert json.loads(changed) == wanted
    assert json_text.remove(changed, place) == text
    assert json.loads(json_text.remove(text, ["a"])) == {"b": 1}
