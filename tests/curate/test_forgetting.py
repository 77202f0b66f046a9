import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from skill_samples import markdown, write_folder
from sqlalchemy import insert, select

from etude import EtudeError, Library
from etude.episodes.episode import Call, Episode, Turn
from etude.lifecycle.journal import Journal
from etude.settings import save_settings
from etude.store.schema import journal, vectors

FOLDER = Path(".etude")
LESSON = "use-uv-run-pytest"
ANN = "ann_lee_4471"


def talk(words, *calls, **facts):
    turns = [Turn(role="assistant", calls=(call,)) for call in calls]
    return Episode(turns=(Turn(role="user", text=words), *turns), **facts)


def coding(words, fix="uv run pytest", **facts):
    error = "pytest: command not found"
    failed = Call(name="bash", arguments={"command": "pytest"}, result=error, failed=True)
    return talk(words, failed, Call(name="bash", arguments={"command": fix}, result="ok"), **facts)


def lookup(words, result="ok", **arguments):
    return talk(words, Call(name="look", arguments=arguments, result=result))


def tasks():
    return sorted(summary.task for summary in Library()._store.episodes.summaries())


def skills():
    return {skill.name: skill for skill in Library()._store.skills.load(form="strategy")}


def files_holding(text):
    files = [path for path in FOLDER.rglob("*") if path.is_file()]
    return {path.name for path in files if text.encode() in path.read_bytes()}


def forget(cli, *arguments):
    done = cli("forget", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def add_run(key, call, age=0, scope=None):
    row = {"key": key, "stored_at": time.time() - age, "task": "digest", "scope": scope or {}}
    with Library()._store.writing() as db:
        for position, one in enumerate([call, Call(name="notify", arguments={"run": key})]):
            db._connection.execute(
                insert(journal), row | {"position": position, "call": one.model_dump()}
            )


def journal_calls():
    with Library()._store.reading() as db:
        rows = db._connection.execute(
            select(journal.c.key, journal.c.call).order_by(*journal.primary_key)
        )
        return [(key, call and call["name"]) for key, call in rows]


@pytest.mark.slow
def test_no_byte_of_a_forgotten_user_is_left_even_while_the_library_is_open(cli):
    library = Library()
    theirs = [coding(f"{ANN} asks for {n}", f"WHO={ANN} pytest") for n in range(40)]
    library.learn([*theirs, *(talk(f"someone else asks for {n}") for n in range(40))])
    add_run("refund", Call(name="refund", arguments={"to": ANN}))
    with library._store.writing() as db:
        db._connection.execute(
            insert(vectors), {"model": "m", "text_digest": "episode:1", "vector": b"VECTOR"}
        )
    assert {"SKILL.md", "strategy.json"} < files_holding(ANN)

    report = forget(cli, "--user", ANN)
    assert files_holding(ANN) == files_holding("VECTOR") == set()
    assert set(report["episodes"]) == {episode.id for episode in theirs}
    assert len(tasks()) == 40 and not skills() and "use-who-pytest" in report["removed"]
    assert journal_calls() == [("refund", None)] * 2


@pytest.mark.slow
def test_a_skill_that_can_be_derived_again_keeps_its_name_and_loses_its_old_version(cli):
    library = Library()
    library.learn([coding(f"Task {n} of {ANN}", f"WHO={ANN} pytest") for n in range(2)])
    others = [coding(f"Task {n}", "WHO=ci pytest") for n in range(3)]
    library.learn(others)
    assert "use-who-pytest" in forget(cli, "--user", ANN)["derived_again"]
    skill = skills()["use-who-pytest"]
    with library._store.reading() as db:
        assert db.skills.sources_of(skill) == {episode.id for episode in others}
        assert [entry.version for entry in db.versions.history(skill.name)] == [2]
    assert (skill.state, skill.evidence.support) == ("active", 3) and not files_holding(ANN)


@pytest.mark.slow
@pytest.mark.parametrize(("decision", "state"), [("approve", "active"), ("reject", "retired")])
def test_a_persons_decision_outlasts_forgetting(cli, decision, state):
    library, episodes = Library(), [coding(f"Task {n}", "sudo pytest") for n in range(3)]
    library.learn(episodes)
    assert cli(decision, "use-sudo-pytest").returncode == 0
    forget(cli, episodes[0].id[:8])
    library.learn([coding("Another task", "sudo pytest")])
    found = [(s.name, s.state) for s in library._store.skills.load() if s.name.startswith("use-")]
    assert found == [("use-sudo-pytest", state)]


def test_a_persons_edit_stays_and_they_are_told(cli):
    Library().learn([coding(f"Task {n} of {ANN}") for n in range(2)])
    with (FOLDER / "skills" / LESSON / "SKILL.md").open("a") as file:
        file.write(f"\nAsk {ANN}.\n")
    report = forget(cli, "--user", ANN)
    assert report["edited"] == report["skills_naming_user"] == [LESSON]
    assert list(skills()) == [LESSON]


def test_a_forgotten_episode_does_not_come_back_shorter_or_longer(cli):
    library, whole = Library(), coding("Task")
    shorter = whole.model_copy(update={"turns": whole.turns[:2]})
    longer = whole.model_copy(update={"turns": (*whole.turns, Turn(role="user", text="Thanks"))})
    library.learn([shorter, whole, talk("Hello")])
    forget(cli, whole.id, talk("Hello").id)
    assert library.learn([shorter, whole, longer, talk("Hello")]).episodes == {"forgotten": 4}
    assert library.learn([coding("Task", "tox"), coding("Hello")]).episodes == {"new": 2}


@pytest.mark.slow
def test_an_id_is_found_wherever_it_stands_as_a_whole_value(cli):
    Library().learn(
        [
            talk("label", scope={"user": ANN}),
            talk(f"我是{ANN}。"),
            lookup("argument", ids=[ANN]),
            lookup("query", sql=f"SELECT * FROM users WHERE id='{ANN}'"),
            lookup("key", json.dumps({ANN: 1})),
            lookup("escaped", json.dumps({"text": f"found\n{ANN}"})),
            lookup("literal", repr([(1, ANN)])),
            lookup("longer", f"{ANN}2 jo{ANN} {ANN}@example.com"),
        ]
    )
    assert len(forget(cli, "--user", ANN, "--dry-run")["episodes"]) == 7 and len(tasks()) == 8
    forget(cli, "--user", ANN)
    assert tasks() == ["longer"]


@pytest.mark.slow
@pytest.mark.parametrize("id", [42, "bob", "pending", "张三"])
def test_a_short_id_takes_only_what_is_surely_that_users(cli, id):
    Library().learn(
        [
            talk("label", scope={"user": str(id)}, conversation="c"),
            talk("sequel", conversation="c"),
            lookup("argument", user_id=id),
            lookup("nested", json.dumps({"customer": {"id": id}})),
            lookup("amount", amount=id),
            talk(f"words {id}"),
            talk("unrelated 142 42.5"),
        ]
    )
    said = cli("forget", "--user", id).stdout
    assert "Forgot 3 episodes" in said and "Left 3 episodes" in said and "--everywhere" in said
    assert tasks() == ["amount", "sequel", "unrelated 142 42.5", f"words {id}"]
    forget(cli, "--user", id, "--everywhere")
    assert tasks() == ["sequel", "unrelated 142 42.5"]


def test_an_id_that_a_pattern_redacted_is_still_found(cli):
    save_settings(FOLDER, redact=[r"\w+@[\w.]+"])
    Library().learn([talk("I am ann@example.com"), talk("I am bob@example.com")])
    assert len(forget(cli, "--user", "ann@example.com")["episodes"]) == len(tasks()) == 1


def test_forgetting_an_episode_blanks_its_run_and_no_other(cli):
    episode = lookup("Refund it", order=7)
    Library().learn([episode])
    add_run("a", episode.calls[0])
    add_run("b", Call(name="look", arguments={"order": 8}))
    assert forget(cli, episode.id)["journal_rows"] == 2
    assert journal_calls() == [("a", None), ("a", None), ("b", "look"), ("b", "notify")]


def test_a_run_that_was_forgotten_cannot_be_resumed_or_started_again(cli):
    def journal_of_the_run():
        return Journal(Library()._store, "key", "Refund me", {"user": "7"})

    refund = Call(name="refund", arguments={"order": 1})
    assert journal_of_the_run().begin([refund])
    assert forget(cli, "--user", "7")["journal_rows"] == 1
    with pytest.raises(EtudeError, match="forgotten"):
        journal_of_the_run().read()
    assert not journal_of_the_run().begin([refund])


def test_an_erasure_that_a_reader_holds_up_is_reported_and_finished_later(cli, monkeypatch):
    monkeypatch.setattr("etude.store.sqlite.READERS_WAIT_SECONDS", 0.05)
    library = Library()
    library.learn([talk(f"I am {ANN}")])
    with closing(sqlite3.connect(FOLDER / "etude.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM episodes").fetchall()
        done = cli("forget", "--user", ANN)
    assert done.returncode == 1 and "another program is reading it" in done.stderr
    assert files_holding(ANN)
    Library()
    assert not files_holding(ANN)


@pytest.mark.slow
def test_retention_forgets_by_age_when_the_library_is_opened(monkeypatch):
    now = datetime.now(UTC)
    old = [coding(f"Task {n} of {ANN}", started_at=now - timedelta(40)) for n in range(2)]
    kept = [talk("recent", started_at=now - timedelta(20)), talk("undated")]
    Library().learn(old + kept)
    add_run("old", Call(name="refund", arguments={"to": ANN}), age=40 * 86400)
    add_run("new", Call(name="refund"))
    assert LESSON in skills()

    save_settings(FOLDER, retention_days=30)
    assert tasks() == ["recent", "undated"] and not skills() and not files_holding(ANN)
    assert journal_calls() == [("new", "refund"), ("new", "notify"), ("old", None), ("old", None)]
    assert Library().learn(old + kept).episodes == {"expired": 2, "known": 2}

    monkeypatch.setattr(time, "time", lambda: now.timestamp() + 31 * 86400)
    assert Library().learn(kept).episodes == {"expired": 1, "forgotten": 1}
    assert tasks() == []


@pytest.mark.parametrize(
    "arguments", [[], ["--user", " "], ["abcd", "--user", "x"], ["a"], [talk("a").id, "ffff"]]
)
def test_an_unclear_request_removes_nothing(cli, arguments):
    Library().learn([talk("a")])
    assert cli("forget", *arguments).returncode == 1 and tasks() == ["a"]


@pytest.mark.slow
def test_what_an_agent_wrote_about_a_user_goes_too(cli, tmp_path):
    library = Library()
    library.add(write_folder(tmp_path / "refund"))
    for user in ("ann_lee_4471", "bo_park_9020"):
        manage = library.skill_tools(scope={"user": user})[2]
        manage("create", f"likes-{user[:2]}", "What to offer.", f"Likes {user[:2]}-pears.")
        manage("edit", "refund", content=f"Never refund {user}.")
    cli("approve", "likes-an")

    assert "in: likes-an, refund" in cli("forget", "--user", "ann_lee_4471", "--dry-run").stdout
    assert "Erased 2 versions" in cli("forget", "--user", "ann_lee_4471").stdout
    left = b"".join(path.read_bytes() for path in tmp_path.glob(".etude/**/*") if path.is_file())
    assert b"ann_lee_4471" not in left and b"an-pears" not in left
    assert b"Never refund bo_park_9020" in left and b"bo-pears" in left
    assert (tmp_path / ".etude/skills/refund/SKILL.md").read_bytes() == markdown("refund")
