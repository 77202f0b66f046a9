import base64
import json
import os
import pickle
import time
from pathlib import Path

import pytest
from sqlalchemy import select, text
from workers import running, until_said, working

import etude
from etude.serialisation import packed
from etude.store.database import Store
from etude.store.jobs import Job
from etude.store.schema import jobs, versions
from examples import teacher
from examples.recording import draw, record, write_log

pytest.importorskip("dbos", reason="needs the worker extra")

from etude.library.jobs import queue as queues
from etude.library.jobs import worker as worker_module
from etude.library.jobs.learning import Learn

pytestmark = pytest.mark.slow

POLICY = ["--read-only", ",".join(teacher.READ_ONLY), "--may-write", "*"]
TRIAL = """
TASKS = [f"task {n}" for n in range(20)]

def trial(task, with_skill):
    if task == "task 3":
        raise KeyError("sk-ant-api03-" + "aB3dE5" * 8)
    return with_skill or task == "task 0"
"""


@pytest.fixture(autouse=True)
def own_shop(monkeypatch):
    monkeypatch.setenv("SHOP_DB", "")


def contents(location):
    with Store(location).reading() as db:
        episodes = list(db.episodes.load([one.id for one in db.episodes.summaries()]))
        return db.skills.load(), len(db._connection.execute(select(versions)).all()), episodes


def jobs_in(location):
    with Store(location).reading() as db:
        return db._connection.execute(select(jobs)).all()


def until(is_so):
    deadline = time.monotonic() + 300
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_another_worker_finishes_a_killed_ones_job_with_the_skills_of_one_process(location, cli):
    cancels, moves = (list(map(record, draw(k, 18, 0))) for k in (teacher.cancel, teacher.move))
    logs = [Path(name).absolute() for name in ("a.jsonl", "b.jsonl", "c.jsonl")]
    for log, runs in zip(logs, (cancels[:9], moves, cancels[7:]), strict=True):
        write_log(log, runs)
    for log in logs[:2]:  # so that each is a job of its own
        log.write_bytes(log.read_bytes() + b" " * 500_000)
    alone = cli("learn", *logs, *POLICY, "--library", "alone", "--json")
    last = logs[2].read_bytes()
    logs[2].unlink()
    os.mkfifo(logs[2])  # A worker stays in the middle of this one for as long as we like

    asking = running(location, "learn", *logs, *POLICY, "--queue", "--json")
    with (
        working(location) as doomed,
        asking as asked,
        logs[2].open("wb"),
        working(location) as heir,
    ):
        time.sleep(2 * worker_module.WATCH_SECONDS)
        queue = queues.Queue(Store(location))
        pending = queue.listed(status="PENDING")
        assert [one.recovery_attempts for one in pending] == [1, 1], "slow is not dead"
        Path("whole").write_bytes(last)
        Path("whole").replace(logs[2])
        doomed.kill()
        assert "Queued again: 2 jobs" in until_said(heir, "is gone")
        queued = asked.stdout.read()
        until(lambda: not queue.unfinished(""))

    # The killed worker may have asked for a round in the background, and never come back for it.
    assert all(job.body == packed(Learn, Learn()) for job in jobs_in(location))
    queue.clear(time.time() + 1)
    assert not (jobs_in(location) or queue.listed() or list(Path().glob("lib/*.worker-*")))
    assert contents(location) == contents("alone")
    assert json.loads(queued) == json.loads(alone.stdout)
    assert sum(skill.state == "active" for skill in contents(location)[0]) >= 2


class Payload:
    def __reduce__(self):
        return os.mkdir, (str(Path("unpickled").absolute()),)


def test_workers_evaluate_and_run_only_the_code_that_they_were_allowed(location, cli):
    Path("tidy").mkdir()
    Path("tidy/SKILL.md").write_text("---\nname: tidy\ndescription: Tidy up.\n---\nTidy up.\n")
    library = etude.Library(location)
    library.add("tidy")
    Path("mine.py").write_text(TRIAL)
    Path("other.py").write_text(TRIAL)

    def evaluate(trial, *options):
        named = ["--trial", trial, "--tasks", "mine.py:TASKS", "--library", location]
        return cli("evaluate", "tidy", *named, *options)

    with working(location, "--allow", "mine.py:trial", "--allow", "mine.py:TASKS"):
        found = json.loads(evaluate("mine.py:trial", "--queue", "--json").stdout)
        refused = evaluate("other.py:trial", "--queue")
        unread = cli("learn", "mine.py", "--queue", "--library", location)

        queue = queues.Queue(library._store)
        options = {"workflow_name": queues.WORKFLOW, "queue_name": "held", "workflow_id": "x"}
        queue.client.enqueue(options | {"app_version": queues.VERSION}, "x")
        schema = f"{queue.schema}." if queue.schema else ""
        with queue.engine.begin() as db:
            inputs = {"inputs": base64.b64encode(pickle.dumps(Payload())).decode()}
            db.execute(text(f"UPDATE {schema}workflow_input SET inputs = :inputs"), inputs)
            db.execute(
                text(
                    f"UPDATE {schema}workflow_status SET serialization = 'py_pickle', "
                    "queue_name = 'parts' WHERE workflow_uuid = 'x'"
                )
            )
        until(lambda: not queue.unfinished("x"))

    assert (found["verdict"], found["tasks"], found["successes"]) == ("helps", 19, [19, 1])
    assert found["better"][:3] == ["task 1", "task 2", "task 4"]
    assert [error["task"] for error in found["errors"]] == ["task 3", "task 3"]
    assert "KeyError" in found["errors"][0]["error"] and "aB3dE5" not in str(found)
    assert [one.tasks for one in library._store.evaluations.of_skill("tidy")[1]] == [19]
    assert refused.returncode == 1 and "etude worker --allow other.py:trial" in refused.stderr
    assert unread.returncode == 1 and "mine.py: it is not a log" in unread.stderr
    assert not Path("unpickled").exists()


def test_with_no_worker_nothing_is_queued(location, cli, monkeypatch):
    monkeypatch.setattr(queues, "FIRST_WORKER_SECONDS", 0)
    store = etude.Library(location)._store
    refused = cli("learn", "--queue", "--library", location)
    assert refused.returncode == 1 and "Start `etude worker`" in refused.stderr
    assert "--dry-run" in cli("learn", "--queue", "--dry-run", "--library", location).stderr
    with store.reading() as db:
        assert not db._connection.execute(select(jobs)).all()


def test_forgetting_a_user_takes_their_jobs_and_all_that_was_derived(location, cli):
    library = etude.Library(location)
    library.record([{"role": "user", "content": "Hello"}], scope={"user": "ann_42"})
    with library._store.writing() as db:
        db.jobs.add(
            [Job("a", "a", "learn", b"", {"user": "ann_42"}), Job("a-1", "a", "read", b"", {})]
        )
        db.jobs.add([Job("b", "b", "learn", b"", {}), Job("b-1", "b", "compile", b"", {}, True)])
    assert cli("forget", "--user", "ann_42", "--library", location).returncode == 0
    with library._store.reading() as db:
        assert db._connection.scalars(select(jobs.c.id)).all() == ["b"]
