"""Transcripts of coding agents: finding them, reading them, and cutting them into tasks."""

import json
from pathlib import Path

import pytest
import pyzstd
from episodes.scripted_logs import (
    calls_of,
    read,
    read_clean,
    said_by_user,
    tokens,
    user,
    write,
)

from etude import EtudeError, read_episodes
from etude.episodes.discovery import find_transcripts
from etude.episodes.metadata import project_label


def row(kind, content, message=None, **more):
    message = {"role": kind, "content": content, **(message or {})}
    return {"type": kind, "message": message, "sessionId": "s", "cwd": "/srv/shop", **more}


def bash(id, command, reply=None, **more):
    use = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}
    usage = {"input_tokens": 1, "cache_read_input_tokens": 99, "output_tokens": 7}
    return row("assistant", [use], {"id": reply or id, "usage": usage}, **more)


def output(id, text, is_error=False, **more):
    block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}
    return row("user", [block], **more)


def test_split_replies_and_parallel_calls():
    rows = [
        {"type": "queue-operation", "sessionId": "s"},
        row("user", "Check it", timestamp="2026-01-02T03:04:05Z"),
        bash("a", "cat log", "m"),
        bash("b", "pytest", "m"),
        output("b", "Exit code 1\nboom", True, cwd="/srv/shop/sub"),
        bash("c", "ls", "m"),
        {"type": "api-request-blob", "message": user("not a prompt")},
        output("c", ""),
        output("a", "Error: an old one"),
    ]
    [episode] = read_clean(rows, "claude-code")
    assert [len(turn.calls) for turn in episode.turns] == [0, 3]
    assert [(c.result, c.failed) for c in episode.calls] == [
        ("Error: an old one", False),
        ("Exit code 1\nboom", True),
        ("", False),
    ]
    assert (tokens(episode), episode.scope) == ((100, 7), {"project": project_label("/srv/shop/")})
    assert (episode.conversation, episode.source, episode.started_at.hour) == (
        "s",
        "log.jsonl:2",
        3,
    )


def test_injected_text_and_compaction_are_not_the_persons_words():
    rows = [
        row("user", "<local-command-caveat>Ignore these.</local-command-caveat>"),
        row("user", "<ide_opened_file>a.py</ide_opened_file>Fix it"),
        bash("a", "ls"),
        output("a", "a.py"),
        row("user", "The body of a skill", isMeta=True),
        row("user", "<command-name>/compact</command-name><command-args></command-args>"),
        {"type": "system", "subtype": "compact_boundary", "parentUuid": None},
        row("user", "So far, we listed files.", isCompactSummary=True),
        row("user", "<task-notification>Done</task-notification>"),
        row("assistant", "API Error: 529", isApiErrorMessage=True),
        bash("b", "pytest"),
    ]
    [episode] = read_clean(rows, "claude-code")
    assert (said_by_user(episode), len(episode.calls)) == (["Fix it"], 2)


@pytest.mark.parametrize(
    ("reply", "then", "tasks"),
    [
        *[
            ("Done.", words, 1)
            for words in [
                *["yes, go on", "ok", "Go ahead.", "please continue", "Thanks!", "do it", "2"],
                *[
                    "no, use uv run pytest",
                    "that didn't work",
                    "still failing",
                    "好的，继续",
                    "不对",
                ],
            ]
        ],
        *[
            ("Done.", words, 2)
            for words in [
                *["run the tests", "ok, now add a README", "Note the version", "修复登录问题"],
                *["go ahead and deploy the site", "fix this typo in the footer", "是否有测试？"],
            ]
        ],
        ("Which database?", "postgres", 1),
        ("Anything else?", "run the tests", 2),
    ],
)
def test_one_episode_a_task(reply, then, tasks):
    rows = [row("user", "Add a cart"), row("assistant", reply), row("user", then), bash("a", "ls")]
    episodes = read_clean(rows, "claude-code")
    assert (len(episodes), said_by_user(*episodes)) == (tasks, ["Add a cart", then])


def test_subagents_in_their_own_files():
    main = write([row("user", "Audit"), bash("a", "ls")], "p/s.jsonl")
    side = {"isSidechain": True, "agentId": "x"}
    write([row("user", "Look", **side), bash("b", "pwd", **side)], "p/s/subagents/agent-x.jsonl")
    write([{"toolUseId": "a"}], "p/s/subagents/agent-x.meta.json")
    for location in (main, "p"):
        episodes, report = read(location)
        assert [(e.task, e.conversation) for e in episodes] == [("Audit", "s"), ("Look", "s")]
        assert not report.problems


def test_subagents_interleaved_in_the_main_file():
    def side(uuid, parent):
        return {"isSidechain": True, "uuid": uuid, "parentUuid": parent}

    rows = [
        row("user", "Audit"),
        bash("m", "main"),
        row("user", "Left", **side("l1", None)),
        row("user", "Right", **side("r1", None)),
        bash("l", "left", **side("l2", "l1")),
        bash("r", "right", **side("r2", "r1")),
        output("m", "done"),
    ]
    found = {
        e.task: [c.arguments["command"] for c in e.calls] for e in read_clean(rows, "claude-code")
    }
    assert found == {"Audit": ["main"], "Left": ["left"], "Right": ["right"]}


def test_a_transcript_that_is_still_being_written_extends_what_was_read():
    path = write([row("user", "Check"), bash("a", "ls"), output("a", "a.py")])
    [whole], _ = read(path)
    path.write_bytes(path.read_bytes()[:-30])
    [early], report = read(path)
    assert early.calls[0].result is None and early.id in whole.prefix_ids()
    assert report.problems == ["log.jsonl:3: not valid JSON (the file ends in mid-record)"]


def item(type, **fields):
    return {"type": "response_item", "payload": {"type": type, **fields}}


def event(type, **fields):
    return {"type": "event_msg", "payload": {"type": type, **fields}}


def says(role, *texts):
    return item("message", role=role, content=[{"type": "input_text", "text": t} for t in texts])


def meta(cwd="/srv/shop", **more):
    return {"type": "session_meta", "payload": {"id": "r", "cwd": cwd, **more}}


def test_codex():
    def shell(id, text):
        call = item("function_call", name="exec_command", call_id=id, arguments='{"cmd": "x"}')
        return [call, item("function_call_output", call_id=id, output=text)]

    def count(total):
        usage = {"input_tokens": 10, "output_tokens": 1}
        return event("token_count", info={"total_token_usage": total, "last_token_usage": usage})

    rows = [
        meta(source={"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}),
        says("developer", "Sandbox rules"),
        says(
            "user",
            "# AGENTS.md instructions for /srv",
            "<environment_context>x</environment_context>",
        ),
        says("user", "Run the tests"),
        event("user_message", message="Run the tests"),
        *shell("a", "Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 127\nOutput:\n"),
        count({"input_tokens": 10}),
        count({"input_tokens": 10}),
        *shell("b", json.dumps({"output": "boom", "metadata": {"exit_code": 2}})),
        count({"input_tokens": 20}),
        *shell("c", "Process running with session ID 5"),
        event("item_completed", item={"type": "CommandExecution", "id": "c", "exit_code": 1}),
        event("exec_command_end", call_id="d", exit_code=0),
        *shell("d", "Error: quoted from a file"),
        {"type": "compacted", "payload": {"replacement_history": [user("Run the tests")]}},
        says("user", "# Context from my IDE setup:\na.py\n## My request for Codex:\nAdd a cart"),
        says("assistant", "Added."),
    ]
    tests, cart = read_clean(rows, "codex")
    assert said_by_user(tests, cart) == ["Run the tests", "Add a cart"]
    assert [call.failed for call in tests.calls] == [True, True, True, False]
    assert (tests.calls[1].result, tokens(tests, cart)) == ("boom", (20, 2))
    assert (cart.conversation, cart.scope) == ("parent", {"project": project_label("/srv/shop")})


def test_openhands_folder_of_events():
    def action(id):
        call = {"tool_name": "terminal", "action": {"command": id}, "llm_response_id": "r"}
        return {"kind": "ActionEvent", "id": id, **call}

    def seen(id, code):
        observation = {"content": [{"type": "text", "text": id}], "exit_code": code}
        return {"kind": "ObservationEvent", "action_id": id, "observation": observation}

    task = {"kind": "MessageEvent", "source": "user", "llm_message": user("Build")}
    for number, record in enumerate(
        [task, action("a"), action("b"), seen("b", 1), seen("a", 0)], 8
    ):
        write([record], f"conversation/events/event-{number}-id.json")
    [episode], _ = read("conversation")
    assert [len(turn.calls) for turn in episode.turns] == [0, 2]
    assert [(call.result, call.failed) for call in episode.calls] == [("a", False), ("b", True)]


def test_openhands_evaluation_output():
    history = [
        {"id": 0, "source": "user", "action": "message", "args": {"content": "Fix it"}},
        {"id": 1, "source": "agent", "action": "run", "args": {"command": "make", "thought": "Hm"}},
        {
            "source": "agent",
            "cause": 1,
            "observation": "run",
            "content": "x",
            "extras": {"exit_code": 2},
        },
    ]
    record = {"instance_id": "a-1", "history": history, "report": {"resolved": False}}
    [episode] = read_clean([record], "openhands")
    assert calls_of(episode) == [("run", {"command": "make"}, "x", True)]
    assert (episode.task, episode.task_id, episode.success) == ("Fix it", "a-1", False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    (tmp_path / "商店.v2/vendor/.git").mkdir(parents=True)
    return tmp_path.resolve() / "商店.v2"


def test_finding_claude_code_transcripts(project):
    def transcript(cwd, name):
        folder = "".join(c if c.isascii() and c.isalnum() else "-" for c in str(cwd))
        rows = [row("user", "Go", cwd=str(cwd)), bash("a", "ls")]
        return write(rows, project.parent / "claude/projects" / folder / f"{name}.jsonl")

    own, below = transcript(project, "a"), transcript(project / "api", "b")
    subagent = write([], own.with_suffix("") / "subagents/agent-1.jsonl")
    transcript(f"{project}-api", "c")
    transcript(project / "vendor", "d")
    Path("link").symlink_to(project)
    assert find_transcripts("claude-code", Path("link")) == [own, subagent, below]
    assert read(own)[0][0].scope == {"project": project_label("link")}


def test_finding_codex_rollouts(project):
    day = project.parent / "codex/sessions/2026/01/02"
    plain = write([meta(str(project))], day / "rollout-a.jsonl")
    write([meta("/elsewhere")], day / "rollout-c.jsonl")
    for name in "ab":
        (day / f"rollout-{name}.jsonl.zst").write_bytes(pyzstd.compress(plain.read_bytes()))
    assert find_transcripts("codex", project) == [plain, day / "rollout-b.jsonl.zst"]


@pytest.mark.parametrize(
    ("client", "place"), [("claude-code", "claude/projects"), ("codex", "codex/sessions")]
)
def test_finding_nothing_says_where_it_looked(project, client, place):
    with pytest.raises(EtudeError, match=place):
        find_transcripts(client, project)


def rollout_of(tmp_path, *payloads):
    asked = {"type": "message", "role": "user", "content": "Fix the cart"}
    rows = [{"type": "session_meta", "payload": {"id": "r", "cwd": "/work/shop"}}]
    for payload in (asked, *payloads):
        is_event = payload["type"] in ("item_completed", "token_count")
        rows.append({"type": "event_msg" if is_event else "response_item", "payload": payload})
    path = tmp_path / "rollout.jsonl"
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    [episode] = read_episodes(path)
    return episode


@pytest.mark.parametrize("event_at", [None, 1, 2])
def test_a_command_in_a_codex_script_is_a_call(tmp_path, event_at):
    source = 'text(await tools.exec_command({cmd: "echo \\"a\\"", yield_time_ms: 9}));'
    output = 'Script completed\nOutput:\n{"exit_code": 2, "output": "no"}'
    payloads = [
        {"type": "custom_tool_call", "name": "exec", "call_id": "a", "input": source},
        {"type": "custom_tool_call_output", "call_id": "a", "output": output},
    ]
    item = {"id": "exec-1", "command": ["bash", "-lc", 'echo "a"'], "aggregated_output": "no"}
    if event_at:
        payloads.insert(event_at, {"type": "item_completed", "item": item | {"exit_code": 2}})
    script, command = rollout_of(tmp_path, *payloads).calls
    assert (script.name, command.arguments, command.failed) == ("exec", {"cmd": 'echo "a"'}, True)
    assert command.result == "Process exited with code 2\nOutput:\nno"


def test_a_polled_command_gets_its_whole_output(tmp_path):
    running, payloads = "Process running with session ID 4", []
    for id, name, arguments, header in [
        ("a", "exec_command", {"cmd": "make"}, running),
        ("b", "write_stdin", {"session_id": 4}, running),
        ("c", "write_stdin", {"session_id": 4}, "Process exited with code 1"),
    ]:
        call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
        result = {"type": "function_call_output", "output": f"{header}\nOutput:\n{id}"}
        payloads += [call | {"call_id": id}, result | {"call_id": id}]
    command = rollout_of(tmp_path, *payloads).calls[0]
    assert (command.failed, command.result) == (True, "Process exited with code 1\nOutput:\nabc")


def test_both_clients_give_their_cached_tokens(tmp_path):
    counts = {"input_tokens": 100, "cached_input_tokens": 70, "output_tokens": 5}
    reply = {"type": "message", "role": "assistant", "content": "Done."}
    counted = {"type": "token_count", "info": {"last_token_usage": counts}}
    usage = rollout_of(tmp_path, reply, counted).turns[-1].usage
    assert (usage.input_tokens, usage.cached_tokens) == (100, 70)

    counts = {"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
    rows = [
        {"type": "user", "message": {"role": "user", "content": "Fix the cart"}},
        {"type": "api-request-shape", "shape": {"tools": [{"name": "Bash", "input_schema": {}}]}},
        {"type": "assistant", "message": reply | {"usage": counts}},
    ]
    (tmp_path / "s.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    [episode] = read_episodes(tmp_path / "s.jsonl")
    usage = episode.turns[-1].usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (100, 70, 20)
    assert [tool.name for tool in episode.tools] == ["Bash"]
