import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from episodes.scripted_logs import (
    assistant,
    calls_of,
    read,
    read_clean,
    result,
    run,
    said_by_user,
    tokens,
    user,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

import etude
from etude import EtudeError
from etude.episodes.atif_export import atif_from
from etude.episodes.episode import Call, Episode, Turn, Usage


@pytest.mark.parametrize(
    ("fields", "success"),
    [
        ({}, None),
        ({"success": True}, True),
        ({"success": "False"}, False),
        ({"success": 0, "reward": 1}, False),
        ({"success": None, "reward": 1.0}, True),
        ({"reward": 0.5}, False),
        ({"reward": 80}, None),
        ({"report": {"resolved": True}}, True),
        ({"metadata": {"outcome": "failure"}}, False),
        ({"outcome": "escalated"}, None),
    ],
)
def test_outcomes(fields, success):
    [episode] = read_clean([run(**fields)], "openai-chat")
    assert (episode.success, episode.judged_by) == (success, None if success is None else "log")


@pytest.mark.parametrize("time", ["2026-01-02T09:00:00+08:00", 1767315600, "1767315600000"])
def test_what_a_run_says_of_itself(time):
    facts = {"task_id": 0, "user_id": 42, "session_id": "s", "trace_id": "t", "span_id": "p"}
    path = write([run(scope={"shop": "north", "tier": "a"}, timestamp=time, **facts)])
    [episode] = etude.read_episodes(path, scope={"tier": "b"})
    assert episode.scope == {"user": "42", "shop": "north", "tier": "b"}
    assert (episode.task_id, episode.conversation, episode.source) == ("0", "s", "log.jsonl:1")
    assert episode.started_at == datetime(2026, 1, 2, 1, tzinfo=UTC)


def test_a_chat_run_stays_one_episode():
    assert (
        len(read_clean([{"messages": run(1)["messages"] + run(2)["messages"]}], "openai-chat")) == 1
    )


def test_a_result_without_its_call_is_counted():
    [episode], report = read(write([{"messages": [result("old", "x"), *run()["messages"]]}]))
    assert (len(episode.calls), report.left_out) == (1, {"tool results that answer no call": 1})


def test_a_log_of_requests_gives_one_episode_a_conversation():
    def exchange(number, upto):
        *history, reply = run(number)["messages"][:upto]
        usage = {"prompt_tokens": 10 * upto, "completion_tokens": 1}
        response = {"choices": [{"message": reply}], "usage": usage}
        return {"request": {"messages": history}, "response": response}

    log = [exchange(1, 2), exchange(2, 2), exchange(1, 4), exchange(2, 4)]
    episodes = read_clean(log, "openai-chat")
    assert [(len(e.calls), tokens(e), e.source) for e in episodes] == [
        (1, (60, 2), "log.jsonl:1"),
        (1, (60, 2), "log.jsonl:2"),
    ]


def test_format_overrides_the_guess():
    path = write([run(task="Find it", steps=[{"action": "look[here]", "observation": "nothing"}])])
    assert etude.read_episodes(path)[0].calls[0].name == "get_order"
    assert etude.read_episodes(path, format="steps")[0].calls[0].name == "look"
    with pytest.raises(EtudeError, match="as codex"):
        etude.read_episodes(path, format="codex")
    with pytest.raises(EtudeError, match=r"no log format 'csv'.*openai-chat"):
        etude.read_episodes(path, format="csv")


def test_anthropic_messages():
    use = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}}
    answer = {"type": "tool_result", "tool_use_id": "t", "content": "no", "is_error": True}
    messages = [
        user("Go"),
        assistant([{"type": "thinking", "thinking": "Hm"}, use]),
        user([answer]),
    ]
    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 3}
    reply = {"type": "message", "stop_reason": "end_turn", "usage": usage, **assistant("Sorry")}
    record = {"request": {"system": "Help.", "messages": messages}, "response": reply}
    [episode] = read_clean([record], "anthropic-messages")
    assert [turn.text for turn in episode.turns] == ["Help.", "Go", "", "Sorry"]
    assert (calls_of(episode), tokens(episode)) == ([("f", {"a": 1}, "no", True)], (95, 3))


def test_openai_responses():
    output = [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc1", "call_id": "a", "name": "f", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "b", "name": "g", "input": "raw"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "B"},
        {"type": "function_call_output", "call_id": "a", "output": "A"},
        {"type": "message", **assistant([{"type": "output_text", "text": "Done"}])},
    ]
    response = {"output": output, "usage": {"input_tokens": 7, "output_tokens": 2}}
    [episode] = read_clean([{"request": {"input": "Go"}, "response": response}], "openai-responses")
    assert [(turn.text, len(turn.calls)) for turn in episode.turns] == [
        ("Go", 0),
        ("", 2),
        ("Done", 0),
    ]
    assert calls_of(episode) == [("f", {}, "A", False), ("g", {"input": "raw"}, "B", False)]
    assert tokens(episode) == (7, 2)


@pytest.mark.parametrize(
    ("action", "name", "arguments"),
    [
        ("search[red [xl] mug]", "search", {"input": "red [xl] mug"}),
        ("搜索[红色杯子]", "搜索", {"input": "红色杯子"}),
        ("find(query='mug', page=2)", "find", {"query": "mug", "page": 2}),
        ("open drawer 1", "open", {"input": "drawer 1"}),
        ("look", "look", {}),
        ({"tool": "find", "tool_input": {"q": 1}}, "find", {"q": 1}),
    ],
)
def test_steps(action, name, arguments):
    steps = [
        {"action": action, "observation": "Seen"},
        {"action": "x", "observation": "Invalid action!"},
    ]
    [episode] = read_clean([{"task": "Buy", "steps": steps, "success": True}], "steps")
    assert calls_of(episode) == [
        (name, arguments, "Seen", False),
        ("x", {}, "Invalid action!", True),
    ]
    assert (episode.task, episode.success) == ("Buy", True)


@pytest.mark.parametrize(
    ("written", "returned"),
    [
        ('Action:\n{"name": "find", "arguments": {"input": "mug"}}', "API output: 3"),
        ("Thought: Look.\nAction: find[mug]", "Observation: 3"),
        ("Action: find\nAction Input: mug", "Observation: 3"),
        ("<function=find>\n<parameter=input>mug</parameter>\n</function>", "OBSERVATION:\n3"),
    ],
)
def test_calls_written_as_text(written, returned):
    messages = [user("Go"), assistant(written), user(returned), assistant("Three."), user("Thanks")]
    [episode] = read_clean([{"messages": messages}], "openai-chat")
    assert calls_of(episode) == [("find", {"input": "mug"}, "3", False)]
    assert said_by_user(episode) == ["Go", "Thanks"]


def test_responses_chained_by_id_are_one_episode():
    def exchange(id, previous, asked, made):
        response = {"id": id, "output": [made], "usage": {"input_tokens": 5, "output_tokens": 1}}
        return {"request": {"input": asked, "previous_response_id": previous}, "response": response}

    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "a", "output": "A"}
    done = {"type": "message", **assistant("Done")}
    log = [exchange("r1", None, "Go", call), exchange("r2", "r1", [output], done)]
    [episode] = read_clean(log, "openai-responses")
    assert (calls_of(episode), tokens(episode)) == ([("f", {}, "A", False)], (10, 2))


def test_code_in_a_reply_is_not_a_call():
    messages = [user("How?"), assistant("```bash\nrm -r build\n```"), user("Thanks")]
    assert read_clean([{"messages": messages}], "openai-chat")[0].calls == []


@pytest.mark.parametrize(("completed", "success"), [(True, None), (False, False)])
def test_hermes_trajectory(completed, success):
    call = '<tool_call>\n{"name": "%s", "arguments": {"n": 1}}\n</tool_call>'
    response = (
        '<tool_response>\n{"tool_call_id": "x", "name": "%s", "content": %s}\n</tool_response>'
    )
    turns = [
        ("system", "Write <tool_call>…</tool_call> and get <tool_response>."),
        ("human", "Go"),
        ("gpt", "<think>Not <tool_call> yet.</think>\n" + call % "f" + call % "g"),
        ("tool", response % ("g", '{"exit_code": 1}') + response % ("f", '"fine"')),
        ("gpt", "Done"),
    ]
    record = {"conversations": [{"from": f, "value": v} for f, v in turns], "completed": completed}
    [episode] = read_clean([record], "hermes")
    assert calls_of(episode) == [
        ("f", {"n": 1}, "fine", False),
        ("g", {"n": 1}, '{"exit_code": 1}', True),
    ]
    assert episode.success is success


def test_swe_agent():
    history = [
        {**user("A demonstration"), "is_demo": True},
        user("Fix it"),
        {**assistant("Look.\n```\nls\n```"), "thought": "Look.", "action": "ls\n"},
        user("a.py\n(Open file: n/a)\nbash-$"),
        {**assistant("submit"), "action": "submit"},
    ]
    steps = [{"action": "ls", "observation": "a.py"}, {"action": "submit", "observation": "diff"}]
    info = {"exit_status": "submitted", "model_stats": {"tokens_sent": 9, "tokens_received": 2}}
    [episode] = read_clean([{"history": history, "trajectory": steps, "info": info}], "swe-agent")
    assert [(c.arguments["command"], c.result) for c in episode.calls] == [
        ("ls", "a.py"),
        ("submit", "diff"),
    ]
    assert (said_by_user(episode), episode.success, tokens(episode)) == (["Fix it"], None, (9, 2))


def test_tau2_leaves_out_what_the_simulated_user_does():
    messages = [
        {**user("No signal"), "usage": {"prompt_tokens": 500}},
        {**assistant(None), "tool_calls": [{"id": "a", "name": "line", "arguments": {}}]},
        {"role": "tool", "id": "a", "content": "gone", "error": True},
        {**user(None), "tool_calls": [{"id": "b", "name": "reboot", "arguments": {}}]},
        {"role": "tool", "id": "b", "content": "done", "requestor": "user"},
    ]
    simulation = {"task_id": "7", "reward_info": {"reward": 1.0}, "messages": messages}
    [episode] = read_clean([{"info": {}, "simulations": [simulation]}], "tau-bench")
    assert calls_of(episode) == [("line", {}, "gone", True)]
    assert (episode.success, episode.task_id, tokens(episode)) == (True, "7", (0, 0))


def test_atif_with_a_subagent_copied_context_and_its_trials_reward():
    def trajectory(*steps, **more):
        return {"schema_version": "ATIF-v1.7", "agent": {}, "steps": steps, **more}

    def acts(name, **more):
        call = {"tool_call_id": "c", "function_name": name, "arguments": {}}
        return {"source": "agent", "message": "", "tool_calls": [call], **more}

    task = {"source": "user", "message": "Go"}
    child = trajectory(task, acts("inner"))
    root = trajectory(
        task, acts("old", is_copied_context=True), acts("new"), subagent_trajectories=[child]
    )
    path = write([root], "trial/agent/trajectory.json")
    write([1], "trial/verifier/reward.txt")
    found = [([call.name for call in e.calls], e.success) for e in read(path)[0]]
    assert found == [(["new"], True), (["inner"], None)]


TEXTS = st.text(max_size=12) | st.sampled_from(["Error: x", "<system-reminder>a</system-reminder>"])
NAMES = st.text(min_size=1, max_size=5)
CALLS = st.builds(
    Call,
    name=NAMES,
    arguments=st.dictionaries(TEXTS, TEXTS | st.integers() | st.lists(st.none()), max_size=2),
    result=st.none() | TEXTS,
    failed=st.booleans(),
    id=st.sampled_from(["", "a", "b", "etude_1", "etude_2"]),
)
REPLIES = st.builds(
    Turn,
    role=st.just("assistant"),
    text=TEXTS,
    calls=st.lists(CALLS, max_size=3).map(tuple),
    usage=st.none() | st.builds(Usage, input_tokens=st.integers(1, 99)),
).map(lambda turn: turn.model_copy(update={"usage": None}) if turn.by_etude else turn)
PROMPTS = st.builds(Turn, role=st.sampled_from(["system", "user"]), text=TEXTS)


@pytest.mark.slow
@given(
    turns=st.tuples(st.lists(PROMPTS | REPLIES, max_size=4), REPLIES).map(lambda t: (*t[0], t[1])),
    outcome=st.sampled_from([(None, None), (True, "log"), (False, "person")]),
    scope=st.dictionaries(NAMES | st.just("user"), NAMES, max_size=2),
    name=st.none() | NAMES,
    time=st.none() | st.datetimes(timezones=st.just(UTC)),
)
def test_an_exported_episode_reads_back_the_same(turns, outcome, scope, name, time):
    facts = {"scope": scope, "task_id": name, "conversation": name, "started_at": time}
    episode = Episode(turns=turns, success=outcome[0], judged_by=outcome[1], **facts)
    exported = atif_from(episode)
    Path("out.json").write_text(json.dumps(exported, indent=2))
    assert etude.read_episodes("out.json") == [episode.model_copy(update={"source": "out.json:1"})]
    for number, (step, turn) in enumerate(zip(exported["steps"], turns, strict=True), 1):
        ids = [call["tool_call_id"] for call in step.get("tool_calls", [])]
        assert step["step_id"] == number and len(set(ids) - {""}) == len(ids)
        assert (step.get("llm_call_count") == 0) == turn.by_etude
