"""Calls that an agent wrote as text, whose results came back in the user's name."""

import ast
import re
from typing import Any

from etude.episodes.results import MAX_LITERAL
from etude.episodes.values import Record, at, first, parse_if_json, positional, text_of
from etude.text.python import expression_in

WrittenCall = tuple[Any, Any]
"""A tool's name and arguments."""

RESULT_LABEL = re.compile(
    r"\s*(?:(?:observation(?: \d+)?|api output|execution result of \[\w+\]):[ \n]?"
    r"|(?=<returncode>|<tool_response>))",
    re.IGNORECASE,
)
ACTION_LABEL = re.compile(r"^Action(?: \d+)?:\s*", re.MULTILINE)
SHELL_BLOCK = re.compile(r"^```(?:mswea_bash_command|bash|sh)[ \t]*\n", re.MULTILINE)
BRACKETED = re.compile(r"([\w.-]+) ?\[(.*)\]", re.DOTALL)
WORDED = re.compile(r"([\w.-]+):?(?:\s+(.*))?", re.DOTALL)


def action_of(action: Any) -> WrittenCall:
    """Return the call in `search[red mug]`, `search(query="mug")`, `open drawer`, or an object."""
    action = parse_if_json(action)
    if isinstance(action, dict):
        name = first(action, "name", "tool", "tool_name", "action", "type")
        return name, first(
            action, "arguments", "args", "kwargs", "input", "tool_input", "parameters"
        )
    text = text_of(action).strip()
    found = BRACKETED.fullmatch(text)
    if not found and (call := _python_call(text)):
        return call
    if found := found or WORDED.fullmatch(text):
        return found[1], {"input": found[2]} if found[2] else {}
    return "act", {"input": text}


def with_written_calls(messages: list[Any], certain: bool = False) -> list[Any]:
    """Return the messages, with written calls and their results in the form that model APIs use.

    Unless `certain`, some result must show that a harness ran them: code in a reply is not a call.
    """
    if not certain and not any(map(_is_result, messages[1:])):
        return messages
    rewritten: list[Any] = []
    waiting = False
    for message in messages:
        role = at(message, "role")
        if role == "assistant" and not message.get("tool_calls"):
            text, written = _calls_in(_text(message))
            calls = [{"name": name, "arguments": arguments} for name, arguments in written]
            rewritten.append(
                {**message, "content": text, "tool_calls": calls} if calls else message
            )
            waiting = bool(calls)
        elif waiting and role in ("user", "tool"):
            text = _text(message)
            label = RESULT_LABEL.match(text)
            rewritten += _results_in(text[label.end() :] if label else text)
            waiting = role == "tool"
        else:
            rewritten.append(message)
    return rewritten


def _is_result(message: Any) -> bool:
    return at(message, "role") in ("user", "tool") and bool(RESULT_LABEL.match(_text(message)))


def _text(message: Record) -> str:
    content = message.get("content")
    return content if isinstance(content, str) else text_of(content)


def _calls_in(text: str) -> tuple[str, list[WrittenCall]]:
    """Return what a reply says, and the calls that it writes out."""
    if functions := _between(text, "<function=", "</function>"):
        preamble = text.partition("<function=")[0].strip().removesuffix("<tool_call>")
        return preamble.strip(), [_tagged_call(body) for body in functions]
    if blocks := _between(text, "<tool_call>", "</tool_call>"):
        return text.partition("<tool_call>")[0].strip(), [action_of(block) for block in blocks]
    if label := ACTION_LABEL.search(text):
        action, has_input, arguments = text[label.end() :].partition("\nAction Input:")
        call = (action.strip(), arguments.strip()) if has_input else action_of(action)
        if call[0] == "respond":  # how a reply to the user is spelled as an action
            return text_of(at(call[1], "content")) or text, []
        return text[: label.start()].strip(), [call] if call[0] else []
    if block := SHELL_BLOCK.search(text):
        command = text[block.end() :].partition("\n```")[0]
        return text[: block.start()].strip(), [("bash", {"command": command})]
    return text, []


def _tagged_call(body: str) -> WrittenCall:
    pairs = [tag.partition(">") for tag in _between(body, "<parameter=", "</parameter>")]
    return body.partition(">")[0], {name: value.strip("\n") for name, _, value in pairs}


def _results_in(text: str) -> list[Record]:
    """Return a tool message for each result in the text."""
    results: list[Record] = []
    for block in _between(text, "<tool_response>", "</tool_response>"):
        body = parse_if_json(block)
        wrapped = isinstance(body, dict) and "content" in body and "name" in body
        fields = {"name": body["name"], "content": body["content"]} if wrapped else {}
        results.append({"role": "tool", "content": block.strip(), **fields})
    return results or [{"role": "tool", "content": text}]


def _between(text: str, opening: str, closing: str) -> list[str]:
    return [piece.partition(closing)[0] for piece in text.split(opening)[1:]]


def _python_call(text: str) -> WrittenCall | None:
    """Return the call that the text spells in Python, if it does. Nothing is run."""
    if len(text) > MAX_LITERAL or not re.fullmatch(r"[\w.]+\(.*\)", text, re.DOTALL):
        return None
    name, _, inside = text[:-1].partition("(")
    try:
        call = expression_in(text).body
        if not isinstance(call, ast.Call):
            return None
        arguments = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        values = [ast.literal_eval(value) for value in call.args]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return name, {"input": inside}
    return name, positional(values) | arguments
