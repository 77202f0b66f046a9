"""A library of each released format opens, with all that it held. See formats/make.py.

When a later release fails here, mend the release. The archives never change.
"""

import json
import os
import re
from collections import Counter
from pathlib import Path
from zipfile import ZipFile

import pytest
from engines import execute, new_database, server_url

import etude
from benchmarks.faults.places import Place
from etude.store.schema import REVISION

pytestmark = pytest.mark.slow

ARCHIVES = sorted(Path(__file__).with_name("formats").glob("*.zip"))
MOVE = "Send all open orders for Mary Ann Haddad to 7 Quarry Road, Bath"
ACTIVE = {"0001": 14, "0002": 15}
"""How many active skills each archive holds."""
FORMS = {
    "returns": "guide",
    "asks-discount-give-10-off": "strategy",
    "plan-call-off-order": "workflow",
    "cancel-order": "pipeline",
    "order-total": "program",
}


def test_there_is_a_library_of_the_current_format():
    assert REVISION in [archive.stem for archive in ARCHIVES]


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def unpacked(request, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", "")
    with ZipFile(request.param) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member), member.external_attr >> 16 & 0o777)  # noqa: PTH101
    Path("library").rename(".etude")
    return Place(tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, unpacked):
    """On a server it comes from a dump, so that the migrations have to run there too."""
    if request.param == "sqlite":
        yield unpacked
        return
    with new_database(server_url()) as url:
        execute(url, Path("postgresql.sql").read_text())
        (unpacked.folder / "etude.db").unlink()
        unpacked = Place(unpacked.root, url)
        unpacked.open()  # The folder is now a working copy, and names the library.
        yield unpacked


@pytest.fixture
def ask(cli):
    def run(*arguments):
        done = cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def test_all_that_it_held_is_read_back_and_put_to_use(old, ask, caplog, request):
    active, settings = (
        ACTIVE[request.node.callspec.params["unpacked"].stem],
        old.folder / "etude.toml",
    )
    as_committed = settings.read_bytes()
    assert_skills(ask, active)
    assert_episodes_and_facts(ask)
    assert_evidence(ask)
    assert ask("check")["damage"] == []
    assert_it_goes_on(old, ask, active)
    assert settings.read_bytes() == as_committed
    assert ask("check")["damage"] == []
    assert not [line for line in caplog.messages if "embedder" not in line]


def assert_skills(ask, active):
    skills = {one["name"]: one for one in ask("skills", "--all")}
    assert {name: skills[name]["form"] for name in FORMS} == FORMS
    assert Counter(one["state"] for one in skills.values()) == {"active": active, "retired": 1}
    assert (skills["cancel-order"]["author"], skills["cancel-order"]["support"]) == (
        "task-compiler",
        30,
    )
    assert skills["use-uv-run-pytest"]["scope"] == {"project": "/srv/shop"}
    assert len(ask("show", "cancel-order")["episodes"]) == 30
    statuses = [one["status"] for one in ask("history", "returns")["versions"]]
    assert statuses == ["proposed", "rolled back", "active", "replaced"]
    assert "+Take returns for 60 days." in ask("diff", "returns")["files"][0]["diff"]
    [merge] = ask("curate", "log")
    assert (merge["status"], merge["retired"]) == ("applied", ["gifts-again"])


def assert_episodes_and_facts(ask):
    episodes = ask("episodes")
    assert Counter(one["judged_by"] for one in episodes) == {
        "log": 61,
        "model": 3,
        "person": 1,
        None: 1,
    }
    [anns] = [one for one in episodes if one["scope"] == {"user": "ann"}]
    assert "我对花生过敏。My voucher is REDACTED_" in ask("episodes", "show", anns["id"])["task"]
    assert [(one["text"], one["superseded_by"]) for one in ask("facts", "--superseded")] == [
        ("The shop closes at six.", None),
        ("The shop closes at five.", 3),
        ("Ann is in Bath.", None),
    ]


def assert_evidence(ask):
    assert [test["verdict"] for test in ask("show", "returns")["tests"]] == ["helps"]
    assert [one["note"] for one in ask("feedback")["cancel-order"]] == ["Just right."]
    stats = ask("stats")
    assert (stats["made"]["turns"], stats["learning"]["tokens"]) == (5, 1320)
    assert stats["prompt"]["tokens"] > 0 and stats["price"]["output"] == 15


def assert_it_goes_on(old, ask, active):
    library, tools = etude.Library(), old.tools()
    old.stock_shop()
    assert library.solve("Cancel order 1042", tools, key="done").status == "done"
    assert old.writes() == []
    # Of this task's three writes, the journal holds the first.
    assert library.solve(MOVE, tools, key="half", confirm=bool).status == "done"
    assert [re.search(r"\d+", write)[0] for write in old.writes()] == ["1242", "1447"]

    assert library.run("order-total", tools, order_id=1002) == 239.86
    assert [call.name for call in library.next_calls(said("Cancel order 1003"))] == ["get_order"]
    assert "give 10% off" in library.advise(said("Yes"), conversation="waiting").text
    assert library.recall("take returns")[0].name == "returns"
    assert len(library.export("out").written) == active
    assert os.access("out/returns/label.sh", os.X_OK)

    before = len(ask("episodes"))
    library.record(said("Please forget me.", "Goodbye."), scope={"user": "bob"})
    assert len(ask("episodes")) == before
    library.learn()
    ask("curate", "undo")
    assert Counter(one["state"] for one in ask("skills", "--all"))["active"] > active


def test_its_working_copy_is_enough_for_a_clone(unpacked, ask):
    (unpacked.folder / "etude.db").unlink()
    skills = {one["name"]: one for one in ask("skills")}
    assert {name: skills[name]["form"] for name in FORMS} == FORMS
    assert (skills["cancel-order"]["author"], skills["cancel-order"]["support"]) == (
        "task-compiler",
        30,
    )
