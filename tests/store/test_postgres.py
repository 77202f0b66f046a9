"""What only a library on a server can meet."""

import fnmatch
import json
import os
import re
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from engines import ON_BOTH, ONLY_IN_A_FOLDER, execute, new_schema
from hypothesis import given, settings
from hypothesis import strategies as st
from skill_samples import write_folder
from sqlalchemy import func, insert, select
from tickets import NAME, TOOLS, asking, converse, learn_pipeline, tally

from etude import EtudeError, Library
from etude.errors import Unavailable
from etude.lifecycle.occasions import at_prompt
from etude.lifecycle.uses import record_uses
from etude.location import shown
from etude.store.database import Store
from etude.store.schema import heard, metadata
from etude.store.uses import Use
from etude.verify.savings import savings

PASSWORD = "hunter2"
REPLY = {"role": "assistant", "content": "Done."}


def at(url, port=None, password=None):
    parts = urlsplit(url)
    password = parts.password or (password and os.environ.get("PGPASSWORD", password))
    user = f"{parts.username}:{password}" if password else parts.username
    return parts._replace(netloc=f"{user}@{parts.hostname}:{port or parts.port or 5432}").geturl()


def desk(url):
    library = Library(url, read_only=["get_*"], may_write=["close_*"])
    learn_pipeline(library)
    return library


def refusal(location):
    """With all that a traceback would show."""
    with pytest.raises(EtudeError) as refused:
        Library(location)
    assert PASSWORD not in "".join(traceback.format_exception(refused.value))
    assert not list(Path().iterdir())
    return str(refused.value)


@contextmanager
def listening(handle):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Wire:
    """Between a library and its server. While it is cut, the server seems to be away."""

    def __init__(self, url):
        self.is_cut, self._sockets = False, []
        self._server = urlsplit(url).hostname, urlsplit(url).port or 5432

    def __call__(self, client, *_):
        if not self.is_cut:
            with socket.create_connection(self._server) as server:
                self._sockets.append(client)
                threading.Thread(target=self._pass, args=(server, client), daemon=True).start()
                self._pass(client, server)

    def cut(self):
        self.is_cut = True
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def _pass(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://ann:x@hunter2@127.0.0.1/etude",
        "postgresql://ann:hunter2/x@127.0.0.1/etude",
        "postgresql://ann:1?hunter2@127.0.0.1/etude",
        "postgresql://ann:hunter2%zz@127.0.0.1/etude",
        "postgresql://ann:hunter2/etude",
        "postgresql://127.0.0.1/etude?password=x&hunter2",
        "mysql://ann:hunter2@127.0.0.1/etude",
        "host=127.0.0.1 password=hunter2",
        Path("postgresql://ann:hunter2@127.0.0.1/etude"),
    ],
)
def test_an_unclear_url_is_refused_without_its_password(location):
    assert "not of the form postgresql://" in refusal(location)


@settings(max_examples=100)
@given(st.text("@/?:&=%[], 1", max_size=4), st.text("@/?:&=%[], 1", max_size=4))
def test_no_password_is_ever_shown(before, after):
    with suppress(EtudeError):
        assert shown(f"postgres://ann:{before}{PASSWORD}{after}@db/x") == "postgresql://ann@db/x"


def test_a_url_is_shown_with_its_other_options():
    url = "postgresql+psycopg://[::1]:5,b/x?sslmode=require&password=hunter2&sslpassword=hunter2"
    assert shown(url) == "postgresql://[::1]:5,b/x?sslmode=require"


def test_a_wrong_password():
    def refuse(client, *_):
        def say(kind, body):
            client.recv(1000)
            client.sendall(kind + struct.pack("!i", len(body) + 4) + body)

        say(b"R", struct.pack("!i", 3))
        say(b"E", b'SFATAL\0C28P01\0Mpassword authentication failed for user "ann"\0\0')

    with listening(refuse) as port:
        place = f"127.0.0.1:{port}/etude?sslmode=disable&gssencmode=disable"
        assert refusal(f"postgresql://ann:{PASSWORD}@{place}").startswith(
            f'postgresql://ann@{place}: password authentication failed for user "ann". Check the'
        )


def test_a_missing_database(postgres):
    said = refusal(at(urlsplit(postgres)._replace(path="absent").geturl(), password=PASSWORD))
    assert 'database "absent" does not exist. Create it with `createdb`' in said


def test_without_pgvector_nothing_is_made(postgres):
    url = new_schema(postgres).removesuffix(",public")
    assert "as a superuser run CREATE EXTENSION vector" in refusal(url)
    assert execute(url, "SELECT * FROM pg_tables WHERE schemaname = current_schema()") == []


def test_a_missing_schema(postgres):
    assert "Create the schema" in refusal(f"{postgres}?options=-csearch_path%3Dabsent")


def test_a_missing_extra_is_named():
    code = "import sys, etude; sys.modules['psycopg'] = None; etude.Library('postgresql:///x')"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs the `postgres` extra" in ended.stderr


def test_the_database_of_another_program_is_refused(postgres):
    execute(postgres, "CREATE TABLE songs (title text)")
    assert "is not an Etude database. Name an empty database." in refusal(postgres)
    execute(postgres, "CREATE TABLE alembic_version AS SELECT '0001' AS version_num")
    assert "is not an Etude database" in refusal(postgres)


def test_a_newer_format_is_refused(postgres):
    Store(postgres)
    execute(postgres, "UPDATE alembic_version SET version_num = '0999'")
    assert "has format 0999" in refusal(postgres)


def test_a_command_that_only_looks_makes_no_library(postgres, cli):
    assert "There is no library at postgresql://" in cli("skills", "--library", postgres).stderr
    assert execute(postgres, "SELECT * FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_library_outlasts_its_servers_absence(postgres):
    wire = Wire(postgres)
    with listening(wire) as port:
        library = desk(at(postgres, port))
        messages = converse(library, 1)
        with pytest.raises(Unavailable, match="server is running"), library._store.writing() as db:
            db._connection.execute(insert(heard).values(digest="half"))
            wire.cut()
        with pytest.raises(Unavailable, match="server is running"):
            library.solve(
                "Close ticket 2", {**TOOLS, "close_ticket": lambda id: pytest.fail()}, key="two"
            )
        record_uses(library._store, at_prompt("session", "words", {}), [Use(NAME, 1)])
        wire.is_cut = False
        library.record(messages, success=True)
        assert (tally(library).uses, tally(library).successes) == (2, 1)
        assert execute(postgres, "SELECT * FROM heard") == []
        wire.cut()
        wire.is_cut = False  # A restart between two calls is not noticed at all.
        assert library.solve("Close ticket 2", TOOLS, key="two").status == "done"
        wire.cut()


def test_a_lock_neither_delays_next_calls_nor_loses_the_use(postgres):
    library = desk(postgres)
    with Store(postgres).writing():
        messages = converse(library, 1)
        assert (len(messages), tally(library).uses) == (6, 0)
    library.record(messages, success=True)
    assert (tally(library).successes, tally(library).turns) == (1, 2)


def test_recording_waits_for_no_other_recorder(postgres):
    library = desk(postgres)
    library.record(converse(library, 3))
    with Store(postgres).backend.transaction("write alongside", 60):
        library.record(converse(library, 1), success=True)
        assert library.solve("Close ticket 2", TOOLS, key="two").status == "done"
        assert tally(library).uses == 3
        with pytest.raises(Unavailable), Store(postgres, 0).writing():
            pass


def test_a_batch_that_fails_and_runs_again_prints_nothing(postgres, caplog):
    store, batches = Store(postgres), []

    for attempt in range(20):  # since psycopg warns only if the error arrives in mid-batch
        rows = [{"digest": f"{attempt} {n}"} for n in range(300)]
        batches.extend([rows, rows[:1] + rows])
        store.alongside(lambda db: db._connection.execute(insert(heard), batches.pop()))

    assert not batches
    assert execute(postgres, "SELECT count(*) FROM heard") == [(6000,)]
    assert caplog.messages == []


def test_two_writes_that_each_missed_the_other_are_put_in_order(postgres):
    store, both_have_read, runs = Store(postgres), threading.Barrier(2), []

    def be_the_only_one(name):
        def work(db):
            is_first = not db._connection.scalar(select(func.count()).select_from(heard))
            runs.append(name)
            if runs.count(name) == 1:
                both_have_read.wait(300)
            if is_first:
                db._connection.execute(insert(heard).values(digest=name))
            return is_first

        return store.alongside(work)

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(be_the_only_one, "ab")) == [False, True]


def test_a_forgotten_user_is_in_no_table_and_no_statistic(postgres, cli):
    library = desk(postgres)
    for user in ("ann_lee_4471", "bo_park_9020"):
        for number in (1, 2):
            library.solve(f"Close ticket {number}", TOOLS, f"{user}{number}", scope={"user": user})

    def stored():
        rows = [execute(postgres, f"SELECT * FROM {table}") for table in metadata.tables]
        return repr(rows), repr(execute(postgres, "SELECT most_common_vals::text FROM pg_stats"))

    execute(postgres, "ANALYZE episodes, uses, journal")
    assert all("ann_lee" in text for text in stored())
    assert cli("forget", "--user", "ann_lee_4471", "--library", postgres).returncode == 0
    assert all("ann_lee" not in text and "bo_park" in text for text in stored())


def test_an_evenings_savings_belong_to_that_day(postgres):
    library = desk(postgres)
    library.solve("Close ticket 1", TOOLS)
    execute(postgres, "UPDATE uses SET at = 86399")
    assert list(savings(library._store).days) == [date(1970, 1, 1)]


def test_each_test_that_is_listed_for_both_engines_exists(pytestconfig):
    def names(file):
        return re.findall(r"^def test_(\w+)", (root / file).read_text("utf-8"), re.M)

    root = pytestconfig.rootpath / "tests"
    every = [name for file in ON_BOTH for name in names(file)]
    assert [
        g for file in ON_BOTH for g in ON_BOTH[file] if not fnmatch.filter(names(file), g)
    ] == []
    assert [glob for glob in ONLY_IN_A_FOLDER if not fnmatch.filter(every, glob)] == []


def test_the_server_can_search_the_embeddings(postgres):
    made = {"east": struct.pack("<2e", 1, 0), "north": struct.pack("<2e", 0, 1)}
    Store(postgres).alongside(lambda db: db.vectors.save("m", "skill", made, is_embedding=True))
    nearest = "SELECT text_digest FROM vectors ORDER BY embedding <=> '[0.1,0.9]' LIMIT 1"
    assert execute(postgres, nearest) == [("skill:north",)]


def test_a_forked_child_leaves_its_parents_connections_alone(postgres):
    library = desk(postgres)
    if not (child := os.fork()):
        try:
            library.record(converse(library, 1), success=True)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert tally(library).successes == 1


def test_the_password_reaches_no_output_and_no_file(postgres, cli, tmp_path, monkeypatch):
    url = at(postgres, password=PASSWORD)
    monkeypatch.setenv("ETUDE_LIBRARY", url)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    Path("mine.toml").write_text('embedder = ""')
    Path("runs.jsonl").write_text(json.dumps({"messages": [*asking(1), REPLY]}))
    commands = [
        "settings mine.toml",
        f"add {write_folder(Path('greet'))}",
        "learn runs.jsonl --read-only get_*",
        "learn runs.jsonl --dry-run",
        "install claude-code --yes",
        "status --json",
        "export out",
        f"copy {url} backup --json",
        "check --json",
        "skills --help",
    ]
    password = urlsplit(url).password
    for command in commands:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("PGPASSWORD", raising=False)
            ended = cli(*command.split())
        assert ended.returncode == 0, ended
        assert password not in ended.stdout + ended.stderr
    assert Path(".etude/skills/greet/SKILL.md").exists()
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        assert password.encode() not in path.read_bytes(), path
