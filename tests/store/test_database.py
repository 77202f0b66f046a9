import math
import os
import sqlite3
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from skill_samples import current, draft, learn, synced
from sqlalchemy import func, insert, inspect, select, update

from etude import EtudeError, Library
from etude.errors import Unavailable
from etude.lifecycle.admission import submit
from etude.location import is_url
from etude.store.backend import stamp
from etude.store.database import Store
from etude.store.migrations import migrate
from etude.store.schema import conversations, counters, metadata


def described(db):
    found = inspect(db)
    return {
        table: (
            [
                (c["name"], repr(c["type"]), c["nullable"], c["default"])
                for c in found.get_columns(table)
            ],
            found.get_pk_constraint(table)["constrained_columns"],
            sorted(found.get_foreign_keys(table), key=str),
            found.get_indexes(table),
            found.get_table_options(table),
        )
        for table in found.get_table_names()
    } | {"revision": db.exec_driver_sql("SELECT * FROM alembic_version").all()}


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as raw:
        raw.execute(statement)


@pytest.mark.filterwarnings("ignore:Did not recognize type")
def test_the_migrations_make_the_same_schema_as_a_new_library(location):
    store = Store(location)
    with store.writing() as db:
        fresh = described(db._connection)
        metadata.drop_all(db._connection)
        stamp.drop(db._connection)
        migrate(db._connection)
        migrated = described(db._connection)
    assert migrated.keys() == fresh.keys()
    for table in fresh:
        assert migrated[table] == fresh[table], table


@pytest.mark.slow
def test_alembic_is_not_imported_to_create_or_open():
    code = "import etude, sys; etude.Library('a'); etude.Library('a'); print(*sys.modules)"
    assert "alembic" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_opening_takes_no_write_lock(tmp_path, engine):
    store = Store(tmp_path / "lib")
    learn(store, draft())
    Library(store.folder)
    with store.writing():
        assert current(Library(store.folder)._store).version == 1
        with pytest.raises(Unavailable, match="Another program is"), Store("lib", 0).writing():
            pass


def test_git_sees_the_skills_and_settings_alone(tmp_path):
    learn(Store(tmp_path / "lib"), draft())
    subprocess.run(["git", "init", "-q"], check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert sorted(listed.split()) == [
        "lib/.gitignore",
        "lib/etude.toml",
        "lib/skills/refund/.etude.json",
        "lib/skills/refund/SKILL.md",
    ]


def test_a_newer_format_is_refused(tmp_path):
    Store(tmp_path)
    run_sql(tmp_path / "etude.db", "UPDATE alembic_version SET version_num = '0999'")
    with pytest.raises(EtudeError, match=r"format 0999.*Upgrade Etude"):
        Library(tmp_path)


def test_a_corrupt_file_is_refused_and_kept(tmp_path):
    (tmp_path / "etude.db").write_bytes(b"not a database" * 100)
    with pytest.raises(EtudeError, match=r"etude\.db.*move it away"):
        Library(tmp_path)
    assert (tmp_path / "etude.db").read_bytes() == b"not a database" * 100


def test_the_database_of_another_program_is_refused(tmp_path):
    run_sql(tmp_path / "etude.db", "CREATE TABLE songs (title)")
    with pytest.raises(EtudeError, match="not an Etude database"):
        Library(tmp_path)


def test_a_file_is_no_library(tmp_path):
    (tmp_path / "runs.jsonl").touch()
    with pytest.raises(EtudeError, match="is a file"):
        Library(tmp_path / "runs.jsonl")


@pytest.mark.parametrize("exists", [False, True])
def test_a_read_only_folder_is_refused(exists):
    with tempfile.TemporaryDirectory() as scratch:
        Store(Path(scratch, "lib" if exists else "other")).backend.close()
        for folder in (scratch, *Path(scratch).iterdir()):
            Path(folder).chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # Root may write anywhere.
        try:
            with pytest.raises(EtudeError, match=r"Make .* files writable"):
                Store(Path(scratch, "lib"))
        finally:
            os.seteuid(user)


def test_a_failed_transaction_changes_nothing(location):
    store = Store(location)
    with pytest.raises(EtudeError, match="leaves"), store.writing() as db:
        submit(db, [draft(), draft(name="../out")])
    assert synced(store).skills.load() == []


def assert_all_written(store, writers):
    assert len(synced(store).skills.load()) == writers + 1
    entries = synced(store).versions.history("refund")
    assert [e.author for e in entries] == ["tutor"] * writers * 3
    main = store.folder / "skills/refund/SKILL.md"
    assert main.read_bytes() == current(store).files["SKILL.md"]
    assert current(store).version == writers * 3


@pytest.mark.slow
def test_threads_create_and_write_at_once(tmp_path, location):
    workdir = is_url(location) and tmp_path / "lib"

    def write(n):
        store = Library(location, workdir=workdir)._store
        for turn in range(3):
            learn(store, draft(f"{n} {turn}"), draft(name=f"own-{n}"))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    assert_all_written(Store(tmp_path / "lib"), 6)


@pytest.mark.slow
def test_processes_create_and_write_at_once(tmp_path):
    code = """
import sys
from pathlib import Path
from skill_samples import draft, learn
from etude.lifecycle.admission import submit
from etude.errors import Unavailable
from etude.store.database import Store
print(flush=True)
n = input()
store = Store(Path("lib"))
for turn in range(3):
    learn(store, draft(f"{n} {turn}"), draft(name=f"own-{n}"))
"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code], env=env, **pipes) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for n, writer in enumerate(writers):
        os.write(writer.stdin.fileno(), b"%d\n" % n)
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0
    assert_all_written(Store(tmp_path / "lib"), 3)


def test_a_reader_keeps_one_view(location):
    store = Store(location)
    with store.reading() as db:
        assert db.skills.load() == []
        learn(store, draft())
        assert db.skills.load() == []


def test_writes_alongside_each_other_lose_no_update(location):
    store = Store(location)
    with store.writing() as db:
        db._connection.execute(insert(counters).values(name="n", value=0))

    def add_one(db):
        now = db._connection.scalar(select(counters.c.value).filter_by(name="n"))
        db._connection.execute(update(counters).filter_by(name="n").values(value=now + 1))
        return now

    def add(turn):
        if turn % 5:
            return store.alongside(add_one)
        with store.writing() as db:
            return add_one(db)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(add, range(60))) == list(range(60))


def test_values_mean_the_same_on_each_engine(location):
    state = {"z": [math.inf, 10**30, 1.0, "\0 \ud83d 中"], "a": None}
    row = {"id": "", "stored_at": 1766750000.123456, "scope": {}, "state": state}
    with Store(location).writing() as db:
        parts = ["b", "a-z", "ab", "B", "中", "nul\0", "half\ud83d"]
        db._connection.execute(insert(conversations), [row | {"part": part} for part in parts])
        rows = db._connection.execute(select(conversations).order_by(conversations.c.part)).all()
        db._connection.execute(
            insert(counters), [{"name": name, "value": 2**60 + 1} for name in "ab"]
        )
        total = db._connection.scalar(select(func.sum(counters.c.value)))
    assert [one.part for one in rows] == ["B", "a-z", "ab", "b", "half?", "nul\ufffd", "中"]
    assert (repr(rows[0].state), rows[0].stored_at) == (repr(state), row["stored_at"])
    assert (total, type(total)) == (2**61 + 2, int)


def test_every_embedding_reads_back_exactly(location):
    finite = [bits for bits in range(0, 2**16, 7) if bits & 0x7C00 != 0x7C00]
    made = {"long": struct.pack(f"<{len(finite)}H", *finite), "short": struct.pack("<2e", 0, 1)}
    with Store(location).writing() as db:
        for _ in range(2):
            db.vectors.save("model", "skill", made, is_embedding=True)
        db.vectors.save("terms", "skill", {"none": b""})
        assert db.vectors.load("model", "skill", [*made, "absent"]) == made
        assert db.vectors.load("terms", "skill", ["none"]) == {"none": b""}
