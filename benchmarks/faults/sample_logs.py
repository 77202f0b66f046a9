"""One small conversation, as a valid log of each format. The fuzzer starts from these."""

import json
from typing import Any

TASK, REPLY, TIME = "Cancel order 1042", "Order 1042 is cancelled.", "2026-01-02T03:04:05Z"
TOOL, ID, ASKED = "get_order", "call_1", {"order_id": 1042}
RESULT = json.dumps({"order_id": 1042, "status": "pending", "items": [{"price": 20.5}]})
USAGE = {"input_tokens": 90, "output_tokens": 7}
FACTS = {"task_id": "t1", "success": True, "user_id": 42, "timestamp": TIME, "cwd": "/srv/shop"}
SCHEMA = {"type": "object", "properties": {"order_id": {}}, "required": ["order_id"]}

USER, DONE = {"role": "user", "content": TASK}, {"role": "assistant", "content": REPLY}
FUNCTION = {"name": TOOL, "arguments": json.dumps(ASKED)}
ASKS = {"role": "assistant", "tool_calls": [{"id": ID, "type": "function", "function": FUNCTION}]}
CHAT = [USER, ASKS, {"role": "tool", "tool_call_id": ID, "content": RESULT}, DONE]
BLOCKS = [
    {"role": "user", "content": [{"type": "text", "text": TASK}]},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": ID, "name": TOOL, "input": ASKED}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": ID, "content": RESULT}]},
    DONE,
]
ITEMS = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TASK}]},
    {"type": "function_call", "id": "fc_1", "call_id": ID, **FUNCTION},
    {"type": "function_call_output", "call_id": ID, "output": RESULT},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
]


def _chat() -> list[Any]:
    written = {"role": "assistant", "content": "Thought: Look.\nAction: get_order(order_id=1042)"}
    answer = {"choices": [{"message": ASKS}], "usage": USAGE}
    return [
        {"messages": CHAT, "scope": {"shop": "north"}, **FACTS},
        {"request": {"messages": [USER]}, "response": answer},
        {"messages": [USER, written, {"role": "user", "content": "Observation: {'a': 1}"}, DONE]},
    ]


def _responses() -> list[Any]:
    later = {"input": ITEMS[2:3], "previous_response_id": "r_1", "instructions": "Help."}
    return [
        {"request": {"input": TASK}, "response": {"id": "r_1", "output": ITEMS[1:2]}},
        {"request": later, "response": {"id": "r_2", "output": ITEMS[3:], "usage": USAGE}},
    ]


def _steps() -> list[Any]:
    actions = ["search[red mug]", "get_order(order_id=1042)", {"tool": TOOL, "tool_input": ASKED}]
    steps = [{"thought": "Look.", "action": one, "observation": RESULT} for one in actions]
    return [{"task": TASK, "steps": steps, **FACTS}]


def _tau_bench() -> list[Any]:
    simulation = {"task_id": "7", "reward_info": {"reward": 1.0}, "messages": CHAT}
    return [{"task_id": 1, "reward": 1.0, "traj": CHAT}, {"simulations": [simulation]}]


def _plans() -> list[Any]:
    plans = [
        f"{TASK} at depth 1, success: False",
        "['find it', 'cancel it'] at depth 2 and logic AND",
        "find it at depth 2, success: True",
        "cancel it at depth 2, success: True",
    ]
    trace = "think: Look.\nOK.\n> find 1042\nFound.\n>\n\ncancel 1042\nDone.\n>\n\n"
    return [{"run_1": {"problem": f"A shop. {TASK}", "plans": plans, "trace": trace, "reward": 1}}]


def _swe_agent() -> list[Any]:
    acts = {"role": "assistant", "content": "Look.\n```bash\nls -l\n```"}
    info = {"model_stats": {"tokens_sent": 9, "tokens_received": 2}}
    history = [USER, acts | {"thought": "Look.", "action": "ls -l"}, USER]
    returned = {"role": "user", "content": "<returncode>1</returncode>\n<output>no</output>"}
    return [
        {"history": history, "trajectory": [{"observation": "a.py"}], "info": info},
        {"trajectory_format": "mini-swe-agent-1", "messages": [USER, acts, returned]},
    ]


def _atif() -> list[Any]:
    call = {"tool_call_id": ID, "function_name": TOOL, "arguments": ASKED}
    seen = {"results": [{"source_call_id": ID, "content": RESULT}]}
    steps = [
        {"step_id": 1, "source": "user", "message": TASK, "timestamp": TIME},
        {"source": "agent", "tool_calls": [call], "observation": seen, "metrics": USAGE},
    ]
    leaf = {"text": "Find it", "status": "done", "turns": [1, 2], "milestones": ["Found"]}
    own = {"goal": {"text": TASK, "status": "done", "children": [leaf]}, "success": True}
    run = {"schema_version": "ATIF-v1.7", "agent": {}, "steps": steps}
    return [run | {"subagent_trajectories": [run]}, run | {"extra": {"etude": own}}]


def _hermes() -> list[Any]:
    turns = [
        ("human", TASK),
        ("gpt", f"<think>Look.</think><tool_call>{json.dumps(FUNCTION)}</tool_call>"),
        ("tool", f'<tool_response>{{"name": "{TOOL}", "content": {RESULT}}}</tool_response>'),
        ("gpt", REPLY),
    ]
    return [
        {"conversations": [{"from": who, "value": text} for who, text in turns], "completed": True},
        {"id": "s_1", "source": "cli", "started_at": 1767323045.5, "messages": CHAT, **USAGE},
    ]


def _claude_code() -> list[Any]:
    place = {"sessionId": "s", "cwd": "/srv/shop", "timestamp": TIME}
    reminded = {"role": "user", "content": "<system-reminder>Be brief.</system-reminder>Go on"}
    rows = [
        {"type": one["role"], "message": one | {"id": f"m{n}", "usage": USAGE}, "uuid": f"u_1{n}"}
        for n, one in enumerate([*BLOCKS, reminded, DONE])
    ]
    queued = {"type": "attachment", "attachment": {"commandMode": "prompt", "prompt": "Hurry"}}
    side = [row | {"isSidechain": True, "parentUuid": "p", "uuid": None} for row in rows[:2]]
    return [row | place for row in [*rows, queued, *side]]


def _codex() -> list[Any]:
    count = {"type": "token_count", "info": {"total_token_usage": USAGE, "last_token_usage": USAGE}}
    rows = [
        ("session_meta", {"id": "r", "cwd": "/srv/shop"}),
        *(("response_item", item) for item in ITEMS),
        ("event_msg", {"type": "exec_command_end", "call_id": ID, "exit_code": 0}),
        ("event_msg", count),
    ]
    return [{"type": kind, "payload": payload, "timestamp": TIME} for kind, payload in rows]


def _openhands() -> list[Any]:
    origin = {"tool_call_id": ID, "model_response": {"id": "r", "choices": [{"message": ASKS}]}}
    history = [
        {"id": 0, "source": "user", "action": "message", "args": {"content": TASK}},
        {"id": 1, "source": "agent", "action": "run", "args": ASKED, "tool_call_metadata": origin},
        {"source": "agent", "cause": 1, "observation": "run", "extras": {"exit_code": 2}},
    ]
    spent = {"usage_to_metrics": {"agent": {"accumulated_token_usage": USAGE}}}
    return [
        {"instance_id": "a-1", "history": history, "report": {"resolved": False}},
        {"kind": "MessageEvent", "source": "user", "llm_message": USER, "timestamp": TIME},
        {"kind": "ActionEvent", "id": "e_1", "tool_name": TOOL, "action": ASKED},
        {"kind": "ObservationEvent", "action_id": "e_1", "observation": {"content": RESULT}},
        {"kind": "ConversationStateUpdateEvent", "value": spent},
    ]


def _spans(attributes: list[Any]) -> list[Any]:
    place = {"traceId": "ab" * 16, "parentSpanId": "s_10", "status": {"code": 1}}
    return [
        place | {"spanId": f"s_1{n}", "startTimeUnixNano": f"176732304{n}000", "attributes": one}
        for n, one in enumerate(attributes, 1)
    ]


def _genai() -> list[Any]:
    def chat(history: list[Any], reply: Any) -> dict[str, Any]:
        texts = {"input.messages": json.dumps(history), "output.messages": json.dumps([reply])}
        return {"operation.name": "chat", "usage.input_tokens": 9, **texts}

    tool = {"operation.name": "execute_tool", "tool.name": TOOL, "tool.call.id": ID}
    tool |= {"tool.call.arguments": json.dumps(ASKED), "tool.call.result": RESULT}
    steps = [chat([USER], ASKS), tool, chat(CHAT[:3], DONE)]
    return [{f"gen_ai.{key}": value for key, value in step.items()} for step in steps]


def _otlp() -> list[Any]:
    def typed(value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            return {"kvlistValue": {"values": pairs(value)}}
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    def pairs(fields: dict[str, Any]) -> list[Any]:
        return [{"key": key, "value": typed(value)} for key, value in fields.items()]

    spans = _spans([pairs(one) for one in _genai()])
    entry = {**spans[0], "attributes": [], "eventName": "gen_ai.user.message", "body": typed(USER)}
    return [
        {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]},
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [entry]}]}]},
    ]


def _openinference() -> list[Any]:
    call = "llm.output_messages.0.message.tool_calls.0.tool_call"
    model = {f"llm.input_messages.0.message.{key}": value for key, value in USER.items()}
    model |= {f"{call}.function.{key}": value for key, value in FUNCTION.items()}
    tool = {"tool.name": TOOL, "input.value": json.dumps(ASKED), "output.value": RESULT}
    kind = "openinference.span.kind"
    return _spans([model | {kind: "LLM", "session.id": "s"}, tool | {kind: "TOOL"}])


def _langfuse() -> list[Any]:
    seen = [("GENERATION", [USER], ASKS), ("TOOL", ASKED, RESULT), ("GENERATION", CHAT[:3], DONE)]
    shared = {"traceId": "t", "name": TOOL, "usage": USAGE, "level": "DEFAULT"}
    observations = [
        shared
        | {"id": f"o_1{n}", "type": kind, "input": given, "output": made}
        | {"startTime": f"2026-01-02T03:04:0{n}Z"}
        for n, (kind, given, made) in enumerate(seen)
    ]
    return [{"id": "t", "userId": "42", "input": TASK, "observations": observations}]


def _langsmith() -> list[Any]:
    steps = [
        ("llm", {"messages": [[USER]]}, {"generations": [[{"message": ASKS}]]}),
        ("tool", ASKED, {"output": RESULT}),
        ("llm", {"messages": CHAT[:3]}, {"choices": [{"message": DONE}], "usage": USAGE}),
    ]
    children = [
        {"id": f"r_{n}", "name": TOOL, "run_type": kind, "inputs": given, "outputs": made}
        | {"start_time": f"2026-01-02T03:04:0{n}Z", "extra": {"metadata": {"user_id": 42}}}
        for n, (kind, given, made) in enumerate(steps)
    ]
    return [{"id": "r", "run_type": "chain", "inputs": {"input": TASK}, "child_runs": children}]


def _inspect() -> list[Any]:
    asks = {"role": "assistant", "tool_calls": [{"id": ID, "function": TOOL, "arguments": ASKED}]}
    sample = {"id": 1, "epoch": 1, "input": TASK, "scores": {"match": {"value": "C"}}}
    messages = [{"role": "user", "content": "attachment://a"}, asks, *CHAT[2:]]
    return [{"samples": [sample | {"messages": messages, "attachments": {"a": TASK}}]}]


def _bedrock() -> list[Any]:
    use = {"toolUse": {"toolUseId": ID, "name": TOOL, "input": ASKED}}
    tools = [{"toolSpec": {"name": TOOL, "inputSchema": {"json": SCHEMA}}}]
    request = {"messages": [USER], "toolConfig": {"tools": tools}}
    response = {"output": {"message": {"role": "assistant", "content": [use]}}, "usage": USAGE}
    bodies = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}
    return [{"schemaType": "ModelInvocationLog", "timestamp": TIME, **bodies}]


def _gemini() -> list[Any]:
    contents = [
        {"role": "user", "parts": [{"text": TASK}]},
        {"role": "model", "parts": [{"functionCall": {"name": TOOL, "args": ASKED}}]},
        {"parts": [{"functionResponse": {"name": TOOL, "response": {"output": RESULT}}}]},
    ]
    tools = [{"functionDeclarations": [{"name": TOOL, "parameters": SCHEMA}]}]
    response = {"candidates": [{"content": {"parts": [{"text": REPLY}]}}]}
    return [{"request": {"contents": contents, "tools": tools}, "response": response}]


def _langchain() -> list[Any]:
    asks = {"content": "", "tool_calls": [{"id": ID, "name": TOOL, "args": ASKED}]}
    messages = [
        {"type": "human", "data": {"content": TASK}},
        {"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"], "kwargs": asks},
        {"type": "tool", "content": RESULT, "tool_call_id": ID},
    ]
    return [{"messages": messages, **FACTS}]


def _pydantic_ai() -> list[Any]:
    call = {"tool_name": TOOL, "tool_call_id": ID}
    parts = [
        ("request", {"part_kind": "user-prompt", "content": [TASK]}),
        ("response", {"part_kind": "tool-call", "args": ASKED, **call}),
        ("request", {"part_kind": "tool-return", "content": RESULT, **call}),
    ]
    return [[{"kind": kind, "parts": [part], "instructions": "Help."} for kind, part in parts]]


def _vercel_ai() -> list[Any]:
    call = {"type": f"tool-{TOOL}", "toolCallId": ID, "state": "output-available"}
    reply = [call | {"input": ASKED, "output": RESULT}, {"type": "text", "text": REPLY}]
    asks = {"id": "1", "role": "user", "parts": [{"type": "text", "text": TASK}]}
    return [[asks, {"id": "2", "role": "assistant", "parts": reply}]]


def session(number: int) -> dict[str, Any]:
    """A coding agent's, in which a command fails and is put right."""
    messages: list[Any] = [{"role": "user", "content": f"Fix bug {number} in the cart"}]
    steps = {
        "pytest -q": "Exit code 127\npytest: command not found",
        "uv run pytest -q": "3 passed",
    }
    for id, (command, output) in enumerate(steps.items()):
        call = {"id": id, "name": "Bash", "arguments": {"command": command}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": output})
    return {"messages": [*messages, DONE], "cwd": "/srv/shop", "session_id": f"s{number}"}


SESSIONS = [session(number) for number in range(6)]

LOGS: dict[str, list[Any]] = {
    "openai-chat": _chat(),
    "anthropic-messages": [
        {
            "request": {"system": "Help.", "messages": BLOCKS[:3]},
            "response": {"type": "message", "stop_reason": "end_turn", "usage": USAGE, **DONE},
        }
    ],
    "openai-responses": _responses(),
    "steps": _steps(),
    "tau-bench": _tau_bench(),
    "plans": _plans(),
    "swe-agent": _swe_agent(),
    "atif": _atif(),
    "hermes": _hermes(),
    "claude-code": _claude_code(),
    "codex": _codex(),
    "openhands": _openhands(),
    "otlp-json": _otlp(),
    "otel-genai": _spans(_genai()),
    "openinference": _openinference(),
    "langfuse": _langfuse(),
    "langsmith": _langsmith(),
    "inspect": _inspect(),
    "bedrock": _bedrock(),
    "gemini": _gemini(),
    "langchain": _langchain(),
    "pydantic-ai": _pydantic_ai(),
    "vercel-ai": _vercel_ai(),
}
