import json
import os
import subprocess
import sys

import pytest
from skill_samples import write_folder

from etude import Library


def test_folders_that_cannot_be_loaded_are_listed(cli, tmp_path):
    Library().add(write_folder(tmp_path / "refund"))
    for name in ("refund", "new"):
        write_folder(tmp_path / ".etude/skills" / name, files={"SKILL.md": b"---\n"})
    assert cli("skills").stdout.endswith("says why.\n  new\n  refund (Etude keeps version 1)\n")
    listed = json.loads(cli("skills", "--json").stdout)
    assert [(one["name"], one["state"]) for one in listed] == [
        ("refund", "active"),
        ("new", "unreadable"),
    ]
    assert all("never ends" in one["problem"] for one in listed)


def test_show_hides_nothing_that_an_approval_would_accept(cli):
    manage = Library().skill_tools()[2]
    manage("create", "rotate", "Rotate keys. Use after a leak.", "Rotate keys. Then run go.sh.")
    manage("edit", "rotate", path="scripts/go.sh", content="ls")
    shown = cli("show", "rotate").stdout
    assert shown.startswith("# rotate\n\nRotate keys. Use after a leak.\n\nThen run go.sh.\n")
    assert "A proposed change waits" in shown
    cli("approve", "rotate")
    shown = cli("show", "rotate").stdout
    assert "- scripts/go.sh\n" in shown and "proposed" not in shown


@pytest.mark.slow
def test_chinese_is_printed_into_a_pipe_with_another_encoding(tmp_path):
    Library().add(write_folder(tmp_path / "退款"))
    command = [sys.executable, "-m", "etude", "skills", "--json"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert json.loads(output)[0]["name"] == "退款"


def test_a_narrow_terminal_gets_the_description_on_its_own_line(cli, tmp_path, monkeypatch):
    Library().add(write_folder(tmp_path / "refund-an-order-that-has-been-delivered"))
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    assert cli("skills").stdout.splitlines()[2:] == ["    Refund an order."]
