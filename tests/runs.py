"""Scripted conversations in a line or two, for tests of what is learned from them."""

import json
import random

import etude
from etude.skills.call_graph import pipeline_of
from etude.skills.pipeline_faults import faults_in

OK = {"ok": True}
IDS = random.Random(1).sample(range(1000, 5000), 30)


def calls(*steps):
    messages = []
    for name, arguments, result in steps:
        function = {"name": name, "arguments": json.dumps(arguments)}
        text = result if isinstance(result, str) else json.dumps(result)
        messages += [
            {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]},
            {"role": "tool", "tool_call_id": "c", "content": text},
        ]
    return messages


def said(role, text):
    return [{"role": role, "content": text}]


def opening(request, system=None):
    text = request if isinstance(request, str) else json.dumps(request)
    return [*(said("system", system) if system else []), *said("user", text)]


def run(request, *steps, system=None):
    return [*opening(request, system), *calls(*steps), *said("assistant", "Done.")]


def learned(good, failed=(), folder="library"):
    library = etude.Library(folder, "none", ["get_*", "list_*", "find_*"], ["*"])
    for success, runs in ((True, good), (False, failed)):
        for messages in runs:
            library.record(messages, success=success)
    library.report = library.learn()
    assert_no_faults(library)
    return library


def assert_no_faults(library):
    """The check of people's edits must accept whatever the compiler learns."""
    for skill in library._store.skills.load(form="pipeline"):
        assert list(faults_in(pipeline_of(skill))) == [], skill.name


def made(library, messages, tools=None, **results):
    """The calls that Etude makes before it leaves the turn to the model."""
    messages, found = list(messages), []
    while proposed := library.next_calls(messages, tools):
        for call in proposed:
            found.append((call.name, call.arguments))
            result = results.get(call.name, OK)
            result = result(**call.arguments) if callable(result) else result
            messages += calls((call.name, call.arguments, result))
    return found


def writes(library, request, system=None, tools=None, **results):
    found = made(library, opening(request, system), tools, **results)
    return [call for call in found if not call[0].startswith(("get_", "list_", "find_"))]


def states(library):
    return {one["name"]: one for one in library.report.as_json()["skills"]}
