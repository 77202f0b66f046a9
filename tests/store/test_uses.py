"""Uses, holdout and suspension, through the public API."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from scripted_model import call
from sqlalchemy import update
from tickets import (
    NAME,
    TOOLS,
    answered,
    asking,
    converse,
    desk,
    learn,
    learn_pipeline,
    opened,
    tally,
    why_suspended,
)

import etude
from etude.episodes.episode import Episode
from etude.episodes.openai_chat import turns_from
from etude.lifecycle.occasions import at_prompt
from etude.lifecycle.outcomes import add_episodes
from etude.lifecycle.uses import record_uses
from etude.skills.strategy import Strategy
from etude.store.schema import uses
from etude.store.uses import Use
from etude.text.tokens import estimate_tokens
from etude.verify.savings import savings

QUEUE = {"steps": [{"name": "queue", "tool": "get_queue"}]}
REPLY = {"role": "assistant", "content": "Done."}


def lesson(library, name="be-brief", words="Always be brief."):
    files = {"strategy.json": Strategy(when="always", do=words, words=words).to_bytes()}
    learn(library, name, "strategy", words, files)


def schema(name, *parameters, required=()):
    shape = {"properties": {one: {} for one in parameters}, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": shape}}


def test_a_use_is_counted_once_however_its_turns_are_retried():
    library = desk()
    messages = converse(library, 1, conversation="a")
    for end in (1, 3, 5, 3):
        library.next_calls(messages[:end], conversation="a")
    assert (tally(library).uses, tally(library).turns) == (1, 2)
    converse(library, 1, conversation="b")
    assert tally(library).uses == 2


def test_the_same_request_on_another_day_is_another_use():
    library = desk()
    converse(library, 1)
    with library._store.writing() as db:
        db._connection.execute(update(uses).values(at=time.time() - 86400))
    converse(library, 1)
    assert (tally(library).uses, tally(library).turns) == (2, 4)


def test_the_outcome_is_the_episodes_whoever_sets_it(cli):
    library = desk()
    messages = [{"role": "system", "content": "Added later."}, *converse(library, 1)]
    library.record(messages[:4])
    Path("log.jsonl").write_text(json.dumps({"messages": messages, "success": True}))
    library.learn("log.jsonl")
    [use] = library._store.usage.uses_of(NAME)
    assert (use.success, use.ending) == (True, "done")
    assert cli("feedback", use.episode[:6], "--rejected").stdout == (
        f"Recorded as rejected, for {NAME}.\n"
    )
    assert (tally(library).successes, tally(library).failures) == (0, 1)


def test_conversations_that_begin_alike_each_keep_their_own_uses():
    library = desk()
    lesson(library)
    begun = {}
    for name in "ab":
        library.advise(asking(1), conversation=name)
        begun[name] = converse(library, 1, conversation=name)
        library.record(begun[name], conversation=name)
    for name, success in (("b", False), ("a", True)):
        sequel = [{"role": "user", "content": f"I am {name}."}, REPLY]
        library.record([*begun[name], *sequel], success, conversation=name)
    for skill in (NAME, "be-brief"):
        assert [use.success for use in library._store.usage.uses_of(skill)] == [False, True]


def test_a_skill_is_not_blamed_for_an_episode_that_ignored_its_calls():
    library = desk()
    library.next_calls(asking(1))
    library.record([*asking(1), *answered("own", "get_ticket", {"id": 1}, {}), REPLY], False)
    assert (tally(library).uses, tally(library).failures, tally(library).turns) == (1, 0, 0)
    assert savings(library._store).total.made.tokens == 0


def test_a_locked_database_neither_delays_next_calls_nor_loses_the_use():
    library = desk()
    with closing(sqlite3.connect(".etude/etude.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        messages = converse(library, 1)  # A wait would end in an error, since the lock is kept.
        assert (len(messages), tally(library).uses) == (6, 0)
    library.record(messages, success=True)
    assert (tally(library).successes, tally(library).turns) == (1, 2)


def test_next_calls_answers_when_a_use_cannot_be_written(caplog):
    library = desk()
    with closing(sqlite3.connect(".etude/etude.db")) as other:
        other.execute("DROP TABLE uses")
    assert library.next_calls(asking(1))
    assert "A use was not recorded" in caplog.text


def test_solve_and_run_record_their_uses_and_a_resumed_key_does_not():
    library = desk()
    for _ in range(2):
        solution = library.solve("Close ticket 1", TOOLS, key="one")
    library.run(NAME, TOOLS, id=2)
    assert [(u.way, u.turns) for u in library._store.usage.uses_of(NAME)] == [
        ("run", 2),
        ("solve", 2),
    ]
    library.record([{"role": "system", "content": "Mine."}, *solution.messages, REPLY], True)
    assert tally(library).successes == 1


def test_advice_is_recorded_only_in_a_conversation():
    library = opened()
    lesson(library)
    hello = [{"role": "user", "content": "Hello"}]
    assert library.advise(hello).text
    assert tally(library, "be-brief").uses == 0
    for conversation in "aab":
        text = library.advise(hello, conversation=conversation).text
    library.record([{"role": "system", "content": text}, *hello, REPLY], False, conversation="a")
    assert [use.success for use in library._store.usage.uses_of("be-brief")] == [None, False]
    assert tally(library, "be-brief").added_tokens > 0
    assert (
        library._store.episodes.newest_in("a", {})
        == library._store.usage.uses_of("be-brief")[1].episode
    )


@pytest.mark.slow
def test_solve_counts_a_lesson_in_each_prompt_and_withholds_it_from_some(scripted):
    library = opened('holdout = 0.5\nembedder = ""', model=scripted.name)
    lesson(library, words="Read a ticket before you summarise the ticket.")
    scripted.on("act", lambda asked: "Open." if asked.results else call("get_ticket", id=1))
    scripted.on("facts", lambda asked: {"facts": []})
    for conversation in "abcde":
        library.solve("Summarise ticket 1", TOOLS, conversation=conversation)
    shown = [asked.data.get("lessons", "") for asked in scripted.asked("act")]
    found = library._store.usage.uses_of("be-brief")[::-1]
    assert {use.withheld for use in found} == {True, False}
    assert [use.added_tokens for use in found] == [2 * estimate_tokens(one) for one in shown[::2]]
    assert all(use.episode for use in found)


def test_a_viewed_skill_and_a_hooks_lesson_find_their_episode():
    library = opened()
    lesson(library)
    learn(library, "notes", "guide", "How to write notes.", {})
    record_uses(
        library._store, at_prompt("session", "Write  notes\n", {}), [Use("be-brief", 1, 10)]
    )
    text = library.skill_tools()[0]("notes")
    viewing = answered("1", "mcp__etude__skill_view", {"name": "notes"}, text)
    turns = turns_from([{"role": "user", "content": "Write notes"}, *viewing, REPLY])
    add_episodes(library._store, [Episode(turns=turns, conversation="session", success=True)])
    assert tally(library, "notes").successes == tally(library, "be-brief").successes == 1
    assert savings(library._store, by_skill=True).skills["be-brief"].prompt.tokens == 2 * 10


@pytest.mark.slow
def test_holdout_withholds_a_stable_share_and_measures_the_effect():
    library = desk("holdout = 0.5")
    withheld = 0
    for number in range(30):
        messages = converse(library, number, conversation=f"c{number}")
        assert messages == converse(library, number, conversation=f"c{number}")
        assert len(messages) in (2, 6)
        withheld += len(messages) == 2
        library.record(messages, success=len(messages) == 6)
    found = library._store.usage.holdouts()[NAME]
    assert 8 <= withheld <= 22
    assert (found.used, found.withheld) == ((30 - withheld,) * 2, (0, withheld))
    assert found.effect.interval[0] > 0.5


@pytest.mark.slow
def test_holdout_spares_a_persons_strategy_and_a_skill_run_by_name():
    library = desk("holdout = 0.5")
    lesson(library)
    library.teach("Always answer in French.")
    hello = [{"role": "user", "content": "Hello"}]
    texts = [library.advise(hello, conversation=str(number)).text for number in range(12)]
    assert all("French" in text for text in texts)
    assert {"brief" in text for text in texts} == {True, False}
    assert [library.run(NAME, TOOLS, id=number) for number in range(12)] == ["closed"] * 12
    ends = [library.solve("Close ticket 1", TOOLS, conversation=str(n)) for n in range(12)]
    assert {"withheld" in end.reason for end in ends} == {True, False}


@pytest.mark.slow
def test_a_pipeline_that_the_holdout_shows_to_harm_is_suspended():
    library = opened("holdout = 0.5")
    learn_pipeline(library, "queue-ahead", QUEUE)
    for number in range(25):
        messages = converse(library, number, {"get_queue": list})
        library.record(messages, success=len(messages) == 2)
    assert "conversations succeeded with it" in why_suspended(library, "queue-ahead")


@pytest.mark.slow
def test_a_failing_pipeline_stays_suspended_until_a_person_resumes_it(cli):
    library = desk()
    for number in range(20):
        library.record(converse(library, number), success=True)
    for number in range(20, 32):
        library.record(converse(library, number), success=False)
    failures = tally(library).failures
    assert 5 <= failures < 12
    reason = f"the task failed in {failures} of its last {failures} uses"
    assert f"{NAME}: {reason}" in cli("skills").stdout
    assert f"Suspended: {reason}" in cli("show", NAME).stdout
    with pytest.raises(etude.EtudeError, match=reason):
        library.run(NAME, TOOLS, id=1)
    assert learn_pipeline(library).skill.state == "candidate"
    cli("approve", NAME)
    library.record(converse(library, 99), success=False)
    assert library.next_calls(asking(100))


def test_a_new_version_of_a_suspended_pipeline_waits_too():
    library = desk()
    library.next_calls(asking(1), [schema("get_ticket", "ticket_id"), schema("close_ticket")])
    assert "suspended" in learn_pipeline(library, text="Closes it anew.").skill.evidence.lacks
    assert library.next_calls(asking(2)) == []
    assert "that was version 1" in why_suspended(library)


@pytest.mark.slow
def test_a_pipeline_that_fails_as_often_as_the_agent_did_is_left_alone():
    library = desk()
    for number in range(16):
        alone = [*asking(number), *answered("own", "get_ticket", {"id": number}, {}), REPLY]
        library.record(alone, success=number % 3 == 0)
    for number in range(100, 130):
        library.record(converse(library, number), success=number % 3 == 0)
    assert (tally(library).failures, why_suspended(library)) == (20, None)


@pytest.mark.parametrize("way", ["solve", "next_calls", "reading ahead"])
def test_a_pipeline_whose_calls_keep_failing_is_suspended(way):
    library = opened()
    learn_pipeline(library, **({"pipeline": QUEUE} if way == "reading ahead" else {}))
    tools = TOOLS | dict.fromkeys(["get_ticket", "get_queue"], lambda id=0: {"error": "moved"})
    for number in range(20):
        if way == "solve":
            library.solve(f"Close ticket {number}", tools)
        else:
            library.record(converse(library, number, tools))
    assert why_suspended(library).startswith("a call failed in")
    assert 10 <= tally(library).uses < 20


@pytest.mark.parametrize(
    ("tool", "reason"),
    [
        (schema("close_ticket", "ticket_id"), "close_ticket no longer takes id"),
        (schema("close_ticket", "id", "why", required=["why"]), "close_ticket now requires why"),
        ({"name": "close_ticket", "input_schema": {"required": ["why"]}}, "now requires why"),
        (schema("close_ticket", "id", "why", required=["id"]), None),
        (schema("close_ticket"), None),
        ({"name": "close_ticket", "parameters": None}, None),
        ("close_ticket", None),
    ],
)
def test_changed_schemas_suspend_a_pipeline_before_its_first_call(tool, reason):
    library = desk()
    calls = library.next_calls(asking(1), [schema("get_ticket", "id"), tool])
    assert len(calls) == (reason is None)
    assert (why_suspended(library) or "fits").endswith(reason or "fits")


def test_changed_functions_suspend_it_and_missing_ones_do_not():
    library = desk()
    assert library.next_calls(asking(1), [schema("get_ticket", "id")]) == []
    assert library.solve("Close ticket 1", [TOOLS["get_ticket"]]).status == "handed_back"
    assert (
        library.solve("Close ticket 1", TOOLS | {"close_ticket": lambda **_: "ok"}).status == "done"
    )
    solution = library.solve("Close ticket 2", TOOLS | {"close_ticket": lambda id, why: "ok"})
    assert (solution.status, solution.episode.calls) == ("handed_back", [])
    assert solution.reason == f"{NAME} is suspended, since close_ticket now requires why"
    assert why_suspended(etude.Library()) == "close_ticket now requires why"


@pytest.mark.slow
def test_uses_and_feedback_go_with_their_user_and_with_age(cli):
    library = desk()
    library.next_calls(asking(1), scope={"user": "ann"})
    library.feedback(None, False, "Wrong for ann_lee_4471", skill=NAME)
    library.feedback(converse(library, 2), False, "It leaked sk-ant-api03-" + "x9Q" * 12)
    assert "x9Q" not in cli("feedback", "--skill", NAME).stdout
    cli("forget", "--user", "ann")
    assert "1 note of feedback" in cli("forget", "--user", "ann_lee_4471").stdout
    assert b"ann_lee" not in Path(".etude/etude.db").read_bytes()
    [use] = library._store.usage.uses_of(NAME)
    cli("forget", use.episode)
    assert (tally(library).uses, cli("feedback", "--json").stdout) == (0, "{}\n")
    library.next_calls(asking(3))
    with library._store.writing() as db:
        db._connection.execute(update(uses).values(at=time.time() - 3 * 86400))
    assert tally(opened("retention_days = 1")).uses == 0
