import math
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etude import EtudeError
from etude.episodes.episode import Call, Episode, Turn
from etude.lifecycle.admission import submit
from etude.lifecycle.outcomes import add_episodes
from etude.settings import save_settings
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.store.database import Store


def episode(*texts, **facts):
    return Episode(turns=tuple(Turn(role="user", text=text) for text in texts), **facts)


def with_call(start, call):
    return start.model_copy(update={"turns": (*start.turns, Turn(role="assistant", calls=(call,)))})


def stored(store):
    with store.reading() as db:
        ids = sorted(summary.id for summary in db.episodes.summaries())
        episodes = list(db.episodes.load(ids))
    assert [e.id for e in episodes] == ids
    return episodes


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "library")


logs = st.lists(st.lists(st.text("ab", min_size=1, max_size=4), max_size=5), max_size=3)


@pytest.mark.slow
@settings(max_examples=20)
@given(logs)
def test_the_longest_form_of_each_conversation_is_kept_in_whatever_order_it_arrives(logs):
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        for log in logs:
            assert add_episodes(store, [episode(*words) for words in log]).total() == len(log)
        seen = {words for log in logs for words in log}
        longest = {w for w in seen if not any(o.startswith(w) and o != w for o in seen)}
        kept = stored(store)
        assert sorted("".join(turn.text for turn in e.turns) for e in kept) == sorted(longest)
        assert set(add_episodes(store, [episode(*words) for words in seen])) <= {"known"}
        assert stored(store) == kept


verdicts = st.tuples(st.integers(1, 3), st.booleans(), st.sampled_from(["log", "person"]))


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(verdicts, min_size=1, max_size=5))
def test_a_persons_outcome_outlasts_any_logs(verdicts):
    verdicts.sort(key=lambda verdict: verdict[0])
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        add_episodes(store, [episode(*"abc"[:n], success=s, judged_by=by) for n, s, by in verdicts])
        (kept,) = stored(store)
    last = ([verdict for verdict in verdicts if verdict[2] == "person"] or verdicts)[-1]
    assert (kept.success, kept.judged_by) == last[1:]


def test_a_logs_outcome_holds_for_the_episode_and_not_for_its_sequel(store):
    add_episodes(store, [episode("a", success=True), episode("a")])
    assert stored(store)[0].success is True
    assert add_episodes(store, [episode("a", "b")]) == {"extended": 1}
    assert stored(store)[0].success is None


def test_an_error_in_mid_stream_leaves_the_library_as_it_was(store):
    def broken():
        yield episode("a", "b")
        yield episode("c")
        raise EtudeError("cut short")

    add_episodes(store, [episode("a")])
    with pytest.raises(EtudeError, match="cut short"):
        add_episodes(store, broken())
    assert stored(store) == [episode("a")]


def test_others_can_write_while_a_log_is_being_read(store):
    def slow():
        yield episode("a")
        assert add_episodes(Store(store.folder), [episode("b")]) == {"new": 1}
        yield episode("b")

    assert add_episodes(store, slow()) == {"new": 1, "known": 1}


def test_provenance_follows_an_episode_that_is_extended(store):
    first, longer = episode("a"), episode("a", "b")
    add_episodes(store, [first])
    files = {"SKILL.md": skill_markdown("greet", "Greet.", "Greet.")}
    skill = Skill("greet", "Greet.", "guide", files, "learner", evidence=Evidence())
    with store.writing() as db:
        submit(db, [Draft(skill, "key", frozenset({first.id}))])
    add_episodes(store, [longer])
    with store.reading() as db:
        assert db.skills.sources_of(db.skills.find("greet")) == {longer.id}


def test_a_later_turn_that_reveals_a_password_still_replaces_the_shorter_episode(store):
    first = episode("Log me in with swordfish")
    longer = with_call(first, Call(name="login", arguments={"password": "swordfish"}, result="ok"))
    add_episodes(store, [first])
    assert add_episodes(store, [longer, first, longer]) == {"extended": 1, "known": 2}
    (kept,) = stored(store)
    assert kept.task == f"Log me in with {Store(store.folder).redactor().marker('swordfish')}"
    assert add_episodes(store, [kept]) == {"known": 1}


def test_a_new_pattern_applies_when_the_log_is_read_again(store):
    add_episodes(store, [episode("I am EMP-4471", success=False, judged_by="person")])
    save_settings(store.folder, redact=[r"EMP-\d+"])
    assert add_episodes(Store(store.folder), [episode("I am EMP-4471")]) == {"known": 1}
    (kept,) = stored(store)
    assert "4471" not in kept.task.split("_")[0] and kept.success is False


def test_odd_values_read_back(store):
    deep = []
    for _ in range(100):
        deep = [deep]
    call = Call(name="t", arguments={"deep": deep, "inf": math.inf, "big": 10**30}, result="\0中")
    odd = with_call(episode("half \ud83d", started_at=datetime(2026, 1, 2, tzinfo=UTC)), call)
    add_episodes(store, [odd])
    assert stored(store) == [odd]


def test_an_episode_with_more_turns_than_a_query_has_parameters(store):
    words = [str(number) for number in range(1200)]
    assert add_episodes(store, [episode(*words[:900]), episode(*words)]) == {
        "new": 1,
        "extended": 1,
    }
