"""`etude copy` and `etude check`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import pyzstd
from engines import execute, new_schema
from skill_samples import current, draft, edit, files_of, learn, write_folder
from sqlalchemy import select, update
from tickets import NAME, TOOLS, converse, learn_pipeline

from etude import EtudeError, Library
from etude.location import is_url
from etude.store import copies, schema
from etude.store.database import Store, library_exists
from etude.store.facts import Fact
from etude.workdir.copies import copy_library

SETTINGS = "# Ours\nread_only = 'get_*'\nmay_write = 'close_*'\nembedder = ''\n"
FACT = Fact("住在 York", "", {}, "person")


def filled(location):
    """Its working copy, if it is on a server, is where a folder's would be."""
    Path("lib").mkdir()
    Path("lib/etude.toml").write_text(SETTINGS)
    library = Library(location, workdir=is_url(location) and "lib")
    store = library._store
    learn_pipeline(library)
    learn(store, draft(files={"data.bin": b"\0\xff"}, scope={"project": str(Path.cwd())}))
    library.record(converse(library, 1), success=True, scope={"project": str(Path.cwd())})
    library.feedback(library.solve("Close ticket 2", TOOLS, key="two"), False, "Too slow")
    with store.writing() as db:
        db.facts.add(FACT)
        db.facts.erase([db.facts.add(FACT).id])
        db.vectors.save("model", "skill", {"digest": b"\x00\x3c\x01\x80"}, is_embedding=True)
    return store


def rows(store):
    local = (schema.checkouts, schema.counters, schema.keys)
    with store.reading() as db:
        return {
            table.name: db._connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in schema.metadata.sorted_tables
            if table not in local
        }


def spoil(location, *statements):
    """As a fault would, with no regard for references."""
    if is_url(location):
        execute(location, ";".join(["SET session_replication_role = replica", *statements]))
    else:
        with closing(sqlite3.connect(Path(location, "etude.db"))) as raw:
            raw.executescript(";".join(statements))


@pytest.fixture
def target(location, request):
    return "new/copy" if is_url(location) else new_schema(request.getfixturevalue("postgres"))


@pytest.mark.slow
def test_a_library_goes_to_the_other_engine_and_back_unchanged(location, target, cli, monkeypatch):
    monkeypatch.setattr(copies, "ROWS", 2)
    original = filled(location)
    edit(original)
    said = cli("copy", "lib", target).stdout
    assert said.startswith("Copied 2 skills, 3 versions, 2 episodes, 1 fact and 2 uses to ")
    assert json.loads(cli("copy", target, "far/away/back", "--json").stdout)["episodes"] == 2
    assert files_of(Path("far/away/back/skills")) == files_of(Path("lib/skills"))
    for place in (target, "far/away/back"):
        copy = Library(place)
        assert rows(copy._store) == rows(original)
        assert copy._store.redactor().marker("x") == original.redactor().marker("x")
        assert cli("settings", "--library", place).stdout == SETTINGS
        assert cli("check", "--library", place).returncode == 0
    for copy in map(Library, (target, "far/away/back")):
        again = copy.solve(
            "Close ticket 2", {**TOOLS, "close_ticket": lambda id: pytest.fail()}, key="two"
        )
        assert again.status == copy.solve("Close ticket 3", TOOLS).status == "done"
        assert copy._store.facts.add(FACT).id == 3


@pytest.mark.slow
def test_a_backup_that_was_put_elsewhere_restores_the_same_library():
    original = filled("lib")
    copy_library("lib", "backup")
    shutil.move("backup", "disk/backup")
    copy_library("disk/backup", "restored")
    assert rows(Library("restored")._store) == rows(original)


@pytest.mark.slow
def test_a_copy_is_of_one_moment(location, target):
    store = filled(location)
    before, written = rows(store), []

    def meanwhile(activity, done, total):
        if not written:
            written.append(Library(location).solve("Close ticket 5", TOOLS, key="five"))

    copy_library(location, target, meanwhile)
    assert rows(Store(target)) == before != rows(store)


@pytest.mark.slow
def test_a_copy_that_is_cut_short_leaves_nothing(location, target):
    filled(location)

    def cut(activity, done, total):
        if activity == "Copying uses":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        copy_library(location, target, cut)
    assert not library_exists(target) and not list(Path().glob("new/*"))
    assert copy_library(location, target)["uses"] == 2


@pytest.mark.slow
def test_nothing_is_overwritten(location, cli):
    Library(location).add(write_folder(Path("greet")))
    before = rows(Store(location))
    learn(Store("other"), draft())
    for source in ("other", location):
        ended = cli("copy", source, location)
        assert ended.returncode == 1 and "Name a" in ended.stderr
    assert rows(Store(location)) == before


@pytest.mark.slow
def test_a_library_that_was_only_opened_takes_a_copy(postgres):
    Library(postgres, workdir="mine")._store.redactor()
    learn(Store("other"), draft())
    copy_library("other", postgres)
    assert current(Store("mine")).version == 1
    assert Path("mine/skills/refund/SKILL.md").exists()


def test_there_must_be_something_to_copy(location):
    with pytest.raises(EtudeError, match="There is no library"):
        copy_library(location, "copy")
    assert not library_exists(location) and not Path("copy").exists()


DAMAGE = {
    "DROP INDEX ix_uses_at": "The index ix_uses_at is missing",
    "DELETE FROM episodes WHERE success = false": "Rows of feedback refer to missing episodes: 1",
    "UPDATE skills SET version = 7 WHERE name = 'refund'": "Version 7 of refund is in use, and is",
    "DELETE FROM episode_prefixes": "Episodes have lost the marks",
    "UPDATE journal SET call = '{'": "A row of journal cannot be read",
    "DELETE FROM files WHERE path = 'data.bin'": "The files of version 1 of refund are not",
    f"DELETE FROM files WHERE skill = '{NAME}'": f"The files of version 1 of {NAME} are not",
    "UPDATE episodes SET body = substr(body, 1, 20)": "is not as it was stored",
    "UPDATE checkouts SET digest = 'other'": "has changed, though its files' times have not",
    "DROP TABLE heard": "heard",
    "DELETE FROM alembic_version": "is not an Etude database",
}


@pytest.mark.slow
def test_each_kind_of_damage_is_found(location, cli):
    filled(location)
    assert "is sound: 2 episodes, 2 versions of skills, and 2 folders" in (
        cli("check", "--library", "lib").stdout
    )
    said = ""
    for statement, finding in DAMAGE.items():
        assert finding not in said
        spoil(location, statement)
        ended = cli("check", "--library", "lib")
        said = ended.stdout
        assert ended.returncode == 1 and finding in said


def test_an_episode_that_says_something_else_is_found(location, cli):
    with filled(location).writing() as db:
        id, body = db._connection.execute(select(schema.episodes.c["id", "body"])).first()
        other = pyzstd.compress(pyzstd.decompress(body).replace(b"Close", b"Open"))
        db._connection.execute(update(schema.episodes).filter_by(id=id).values(body=other))
    found = json.loads(cli("check", "--library", location, "--json").stdout)
    assert [one["what"] for one in found["damage"]] == [f"The episode {id} is not as it was stored"]
    assert not found["sound"] and "etude copy BACKUP" in found["damage"][0]["advice"]


@pytest.mark.slow
def test_an_edit_is_no_damage_and_a_broken_folder_is(cli):
    store = filled("lib")
    edit(store)
    before = rows(store)
    assert cli("check", "--library", "lib").returncode == 0
    Path("lib/skills", NAME, "pipeline.json").write_text("{")
    assert "pipeline.json" in cli("check", "--library", "lib").stdout
    assert rows(store) == before


def test_sqlites_own_check_is_made(cli):
    filled("lib")
    other = "replace(sql, 'episodes (stored_at)', 'episodes (size)')"
    spoil("lib", "PRAGMA writable_schema = ON", f"UPDATE sqlite_master SET sql = {other}")
    assert "missing from index ix_episodes_stored_at" in cli("check", "--library", "lib").stdout


def test_an_index_that_the_server_has_given_up_is_found(postgres, cli):
    Store(postgres)
    spoil(
        postgres, "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'ix_uses_at'::regclass"
    )
    assert "ix_uses_at is not valid" in cli("check", "--library", postgres).stdout


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_lost_database_is_not_made_anew(cli, lose):
    Store("lib").backend.close()
    lose(Path("lib/etude.db"))
    for _ in range(2):
        assert "There is no library's database" in cli("check", "--library", "lib").stdout
