"""Learning a second time does only what is new, and ends as learning from nothing would."""

import gzip
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

import etude
from etude.curate.forget import forget, select_episodes
from etude.episodes import bookmarks
from etude.learn import sample as sampling
from etude.learn.cache import PartCache
from etude.learn.executor import LocalExecutor
from etude.learn.intake import LogReading, read_logs
from etude.learn.round import Report, learn
from etude.learn.tasks import TASKS
from etude.lifecycle.admission import learned_by
from etude.lifecycle.outcomes import set_outcome
from etude.progress import silently
from etude.store.schema import derived
from examples import teacher
from examples.recording import draw, record, write_log


@pytest.fixture(autouse=True)
def own_shop(monkeypatch):
    monkeypatch.setenv("SHOP_DB", "")


def messages(word):
    return [{"role": "user", "content": f"Say {word}"}, {"role": "assistant", "content": word}]


def lines(*words):
    runs = ({"messages": messages(word)} for word in words)
    return "".join(json.dumps(run, ensure_ascii=False) + "\n" for run in runs).encode()


def stored(library):
    with library._store.reading() as db:
        return list(db.episodes.load([one.id for one in db.episodes.summaries()]))


def test_only_what_is_new_in_a_folder_is_read(location, monkeypatch):
    library, log = etude.Library(location), Path("logs/b.jsonl")
    log.parent.mkdir()
    Path("logs/a.jsonl").write_bytes(lines("one", "two"))
    log.write_bytes(lines("三") + lines("four")[:20])
    assert library.learn("logs").episodes == {"new": 3}

    again = library.learn("logs")
    assert (again.episodes, again.as_json()["unchanged_files"]) == ({}, 2)
    assert "Nothing new in 2 files" in str(again)

    log.write_bytes(lines("三", "four") + b"{oops\n" + lines("five"))
    grown = library.learn("logs")
    assert grown.episodes == {"new": 2}
    assert [problem.split(": ")[0] for problem in grown.read.problems] == [f"{log}:3"]
    assert [episode.source for episode in stored(library)[:2]] == [f"{log}:4", f"{log}:2"]

    assert library.learn("logs/a.jsonl", scope={"project": "p"}).episodes == {"new": 2}
    monkeypatch.setattr(bookmarks, "SETTLED_SECONDS", -1)
    library.learn("logs")
    monkeypatch.setattr(bookmarks, "_surveyed", None)
    assert library.learn("logs").read.unchanged == 2, "a settled file is not even opened"


def test_a_rewritten_log_is_read_again_whatever_its_size_and_time():
    library, log = etude.Library("library"), Path("a.jsonl")
    for words in (("aaa", "bbb"), ("ccc", "bbb"), ("ddd", "bbb", "eee"), ("fff",)):
        log.write_bytes(lines(*words))
        os.utime(log, (1e9, 1e9))
        assert library.learn(log).episodes.total() == len(words)
    assert len(stored(library)) == 6


def test_a_refused_log_is_reported_each_time():
    library = etude.Library("library")
    Path("a.jsonl").write_text("not a log\n")
    for _ in range(2):
        with pytest.raises(etude.EtudeError, match="not a log"):
            library.learn("a.jsonl")


def calls(count):
    """A log of model calls, each with the whole conversation so far."""
    said = [message for word in "abc" for message in messages(word)]
    for n in range(count):
        usage = {"prompt_tokens": 10 + n, "completion_tokens": 1}
        response = {"choices": [{"message": said[2 * n + 1]}], "usage": usage}
        yield {"request": {"messages": said[: 2 * n + 1]}, "response": response}


RUNS = [{"messages": messages(word)} for word in "abc"]
LOGS = {
    "lines": lines("a", "二", "c"),
    "windows": b"\xef\xbb\xbf" + lines("a", "b", "c").replace(b"\n", b"\r\n"),
    "utf-16": lines("a", "b", "c").decode().encode("utf-16"),
    "gzip": b"".join(gzip.compress(lines(word), mtime=0) for word in "abc"),
    "pretty": "".join(json.dumps(run, indent=1) + "\n" for run in RUNS).encode(),
    "array": ("[\n" + "\n,\n".join(map(json.dumps, RUNS)) + "\n]\n").encode(),
    "bare": "".join(json.dumps(m) + "\n" for word in "abc" for m in messages(word)).encode(),
    "calls": "".join(json.dumps(call) + "\n" for call in calls(3)).encode(),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", LOGS)
@settings(max_examples=4)
@given(st.data())
def test_a_log_that_is_read_as_it_grows_gives_what_it_gives_whole(form, data):
    whole = LOGS[form]
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")] or [1]
    cuts = data.draw(
        st.lists(st.sampled_from(ends) | st.integers(1, len(whole)), min_size=2, max_size=3)
    )
    with TemporaryDirectory() as folder:
        library, log = etude.Library(Path(folder, "library")), Path(folder, "log.jsonl")
        Path(folder, "other.jsonl").write_bytes(lines("other"))
        for cut in [*sorted(cuts), len(whole)]:
            log.write_bytes(whole[:cut])
            report = Report()
            read_logs(library._store, [Path(folder, "other.jsonl"), log], LogReading(), report)
        expected = etude.read_episodes(Path(folder, "*.jsonl"))
        assert sorted(stored(library), key=repr) == sorted(expected, key=repr)
        assert not report.read.problems


def parts_done(library):
    done = []

    class Watched(LocalExecutor):
        def do(self, work, items):
            done.extend(items)
            return super().do(work, items)

    learn(library._store, [], library._policy, Report(), executor=Watched(library._store, silently))
    return done


def taught(location, *logs):
    library = etude.Library(location, "none", teacher.READ_ONLY, ["*"])
    for log, project in logs:
        read_logs(library._store, [log], LogReading(scope={"project": project}), Report())
    return library


def skills(library):
    return [(s.name, s.files, s.state, s.evidence, s.scope) for s in library._store.skills.load()]


@pytest.mark.slow
def test_only_the_scope_and_the_kind_that_changed_are_compiled_again(location):
    cancels, moves = (list(map(record, draw(k, 17, 0))) for k in (teacher.cancel, teacher.move))
    first = (write_log(Path("a.jsonl"), cancels[:14] + moves[:5]), "a")
    other = (write_log(Path("b.jsonl"), moves[:3]), "b")
    more = (write_log(Path("c.jsonl"), cancels[14:]), "a")
    library = taught(location, first, other)
    assert len([part for part in parts_done(library) if not part.kind]) == 8
    assert parts_done(library) == []

    taught(location, more)
    done = parts_done(library)
    assert [len(part.runs) for part in done if not part.kind] == [22] * 4
    assert sum(len(part.runs) for part in done if part.kind) == len(cancels)
    fresh = taught("fresh", first, other, more)
    used = len(parts_done(fresh))
    assert skills(library) == skills(fresh)
    with library._store.reading() as db:
        assert len(db._connection.execute(select(derived)).all()) == used

    library._policy = type(library._policy)()
    assert len(parts_done(library)) >= used - 1, "what is a write changes everything"


def test_nothing_is_kept_of_an_episode_that_is_forgotten_during_a_round(location):
    runs = map(record, draw(teacher.cancel, 4, 0))
    library = taught(location, (write_log(Path("a.jsonl"), runs), "a"))
    store, victims = library._store, [stored(library)[0].id]

    class Forgetful(LocalExecutor):
        def do(self, work, items):
            results = super().do(work, items)
            if victims and items[0].kind:
                forget(store, select_episodes(store, [victims.pop()]), library._policy)
            return results

    report = learn(store, [], library._policy, Report(), executor=Forgetful(store, silently))
    assert not victims
    assert max(one.skill.evidence.support for one in report.admissions) == 3


@pytest.mark.slow
def test_rounds_that_overlap_do_not_learn_a_task_under_two_names(location, monkeypatch):
    runs = list(map(record, draw(teacher.track, 30, 0)))
    # From these alone, the skill would get another name than from all.
    few = [run for run in runs if "Any news" in json.dumps(run)]
    later = [write_log(Path("all.jsonl"), runs)]
    findings = PartCache.findings

    def overtaken(*arguments):
        if later:
            etude.Library(location, read_only=["get_*"]).learn(later.pop())
        return findings(*arguments)

    monkeypatch.setattr(PartCache, "findings", overtaken)
    library = etude.Library(location, read_only=["get_*"])
    library.learn(write_log(Path("few.jsonl"), few))
    with library._store.reading() as db:
        (only,) = learned_by(db, TASKS.name)
    assert len(only.sources) == len(stored(library))


def test_the_library_knows_whether_it_has_news(location):
    library = etude.Library(location)

    def is_due():
        return library._store.rounds.has_news()

    assert not is_due()
    library.record(messages("a"))
    assert is_due()
    library.learn()
    library.record(messages("a"))
    assert not is_due()
    with library._store.writing() as db:
        set_outcome(db, stored(library)[0].id, True)
    assert is_due()


def test_a_flood_of_unjudged_runs_leaves_the_judged_in_the_sample(location, monkeypatch):
    monkeypatch.setattr(sampling, "LOOKS_BACK", 3)
    library = etude.Library(location)
    for word in "ab":
        library.record(messages(word), success=True)
        library.record(messages(word), scope={"project": word})
    for word in "cdefghij":
        library.record(messages(word), scope={"user": word})
    ids = {
        episode.turns[1].text: episode.id
        for episode in stored(library)
        if "project" not in episode.scope
    }
    with library._store.writing() as db:
        set_outcome(db, ids["c"], True)
    with library._store.reading() as db:
        *projects, everyone = sampling.samples_of(db)
    assert [len(sample.runs) for sample in projects] == [1, 1]
    assert [run.id for run in everyone.runs] == [ids[word] for word in "jihcba"]
