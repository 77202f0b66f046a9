import json
import os

import pytest
from skill_samples import change, current, draft, edit, files_of, learn, markdown, write_folder

from etude.lifecycle.admission import propose
from etude.skills.skill import Skill
from etude.store.database import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / ".etude")


def statuses(cli):
    listed = json.loads(cli("history", "refund", "--json").stdout)["versions"]
    return [version["status"] for version in reversed(listed)]


@pytest.mark.slow
def test_rollback_restores_every_file(cli, store, tmp_path):
    first = write_folder(tmp_path / "1/refund", files={"go.sh": b"ls", "a.bin": b"\0a"})
    (first / "go.sh").chmod(0o755)
    cli("add", first)
    cli("add", write_folder(tmp_path / "2/refund", "New.", {"a.bin": b"\0b", "b/c.md": b"c"}))
    shown = cli("diff", "refund").stdout
    assert all(part in shown for part in ("-Do it well.\n+New.", "a.bin: changed", "-ls", "+c"))
    assert "active, at version 1" in cli("rollback", "refund").stdout
    assert files_of(store.folder / "skills/refund") == files_of(first)
    assert os.access(store.folder / "skills/refund/go.sh", os.X_OK)
    assert statuses(cli) == ["active", "rolled back"]
    assert "no earlier version" in cli("rollback", "refund").stderr


@pytest.mark.slow
def test_proposals_are_shown_and_settled(cli, store):
    learn(store, draft())
    edit(store)
    learn(store, draft("two"))
    assert "version 2 (by person) to 3 (proposed by tutor)" in cli("diff", "refund").stdout
    change(store, propose, Skill("refund", "d", "guide", {"SKILL.md": markdown("refund")}, "agent"))
    assert statuses(cli) == ["replaced", "active", "proposed", "proposed"]
    assert "versions 3 and 4" in cli("approve", "refund").stderr
    assert "Version 4 will not be proposed again" in cli("reject", "refund", 4).stdout
    assert json.loads(cli("approve", "refund", "--json").stdout)["version"] == 3
    assert statuses(cli) == ["replaced", "replaced", "active", "rejected"]
    assert files_of(store.folder / "skills/refund") == draft("two").skill.files


@pytest.mark.slow
def test_retire_and_approve(cli, store):
    learn(store, draft())
    assert "etude retire refund" in cli("reject", "refund").stderr
    cli("retire", "refund")
    assert current(store).state == "retired"
    cli("approve", "refund")
    assert current(store).state == "active"


def test_several_are_approved_together_or_not_at_all(cli, store):
    learn(store, *(draft(name=name, lacks="more") for name in ("a", "b", "c")))
    assert "no skill named 'typo'" in cli("approve", "a", "typo").stderr
    assert current(store, "a").state == "candidate"
    approved = json.loads(cli("approve", "a", 1, "b", "--json").stdout)
    assert [skill["name"] for skill in approved] == ["a", "b"]
    assert [current(store, name).state for name in "abc"] == ["active", "active", "candidate"]


@pytest.mark.parametrize("command", ["history", "diff", "rollback", "approve", "reject", "retire"])
def test_a_mistyped_name(cli, store, command):
    learn(store, draft())
    assert "Did you mean refund?" in cli(command, "refnud").stderr


@pytest.mark.parametrize("command", ["diff", "rollback", "approve", "reject"])
def test_a_version_that_does_not_exist(cli, store, command):
    learn(store, draft())
    assert "etude history refund" in cli(command, "refund", 10**30).stderr
