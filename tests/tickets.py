"""A help desk with one learned pipeline, and an agent's loop around `next_calls`."""

import json
from pathlib import Path

import etude
from etude.lifecycle.admission import submit
from etude.lifecycle.monitor import suspensions
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.store.usage import UseCounts

NAME = "close-ticket"
ID = {"id": {"slot": ["id"]}}
CLOSING = {
    "request": {"wordings": ["Close ticket {id}"], "slots": {"id": {"kinds": ["number"]}}},
    "steps": [
        {"name": "ticket", "tool": "get_ticket", "arguments": ID},
        {"name": "close", "tool": "close_ticket", "arguments": ID},
    ],
}


def get_ticket(id):
    return {"id": id, "status": "open"}


def close_ticket(id):
    return "closed"


TOOLS = {"get_ticket": get_ticket, "close_ticket": close_ticket}


def opened(settings="", **options):
    Path(".etude").mkdir(exist_ok=True)
    Path(".etude/etude.toml").write_text(f'read_only = "get_*"\nmay_write = "close_*"\n{settings}')
    return etude.Library(**options)


def desk(settings="", **options):
    library = opened(settings, **options)
    learn_pipeline(library)
    return library


def learn_pipeline(library, name=NAME, pipeline=CLOSING, text="Closes it.", precision=1):
    files = {"pipeline.json": json.dumps({"format": 2} | pipeline).encode()}
    return learn(library, name, "pipeline", text, files, precision)


def learn(library, name, form, text, files, precision=None):
    files = files | {"SKILL.md": skill_markdown(name, text, text)}
    skill = Skill(name, text, form, files, "tasks", evidence=Evidence(precision=precision))
    with library._store.writing() as db:
        return submit(db, [Draft(skill, name, frozenset())])[0]


def asking(number):
    return [{"role": "user", "content": f"Close ticket {number}"}]


def answered(id, name, arguments, result):
    made = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": made}]},
        {"role": "tool", "tool_call_id": id, "content": json.dumps(result)},
    ]


def converse(library, number, tools=TOOLS, **options):
    """The messages of a conversation in which the agent only follows Etude, and then replies."""
    messages = asking(number)
    while calls := library.next_calls(messages, **options):
        for call in calls:
            result = tools[call.name](**call.arguments)
            messages += answered(call.id, call.name, call.arguments, result)
    return [*messages, {"role": "assistant", "content": "Done."}]


def read(library, query, *arguments):
    with library._store.reading() as db:
        return query(db, *arguments)


def tally(library, name=NAME):
    return library._store.usage.tallies().get(name, UseCounts())


def why_suspended(library, name=NAME):
    return read(library, suspensions).get(name)
