"""A small library with something on every page, for the tests of the review page."""

import json
from dataclasses import replace
from pathlib import Path

from skill_samples import change, draft, learn, markdown, write_folder

import etude
from etude.episodes.episode import Call, Episode, Goal, Turn
from etude.lifecycle.admission import propose
from etude.lifecycle.approval import approve
from etude.lifecycle.outcomes import add_episodes
from etude.skills.pipeline import parse_pipeline
from etude.skills.prose import explain

MARKUP = '</textarea></title><script>document.title="ran"</script><img src=x onerror="alert(1)">'
ORDER = {"order_id": {"slot": ["order_id"]}}
IS_PENDING = {"equal": [{"get": [{"result": ["get_order"]}, "status"]}, "pending"]}
CANCEL = {
    "format": 1,
    "request": {
        "wordings": ["Cancel order {order_id}"],
        "slots": {"order_id": {"kinds": ["number"]}},
    },
    "steps": [
        {"name": "get_order", "tool": "get_order", "arguments": ORDER},
        {"name": "cancel_order", "tool": "cancel_order", "when": IS_PENDING, "arguments": ORDER},
    ],
}


def cancelling(number, status):
    order = {"order_id": str(number)}
    calls = [Call(name="get_order", arguments=order, result=json.dumps({"status": status}))]
    calls += [Call(name="cancel_order", arguments=order, result="ok")] * (status == "pending")
    turns = [Turn(role="assistant", calls=(call,)) for call in calls]
    return Episode(turns=(Turn(role="user", text=f"Cancel order {number}"), *turns), success=True)


PLANNED = Episode(
    turns=(
        Turn(role="user", text=f"取消订单 {MARKUP}"),
        Turn(role="assistant", calls=(Call(name=MARKUP, arguments={MARKUP: 1}, result=MARKUP),)),
        Turn(role="assistant", calls=(Call(name="get_order", id="etude_1", result='{"a": 1.50}'),)),
        Turn(role="assistant", text="half \ud83d of \u202eone " + "x" * 30_000),
    ),
    goal=Goal(
        text="Tidy up",
        status="failed",
        note=MARKUP,
        children=(Goal(text="Look", status="done", turns=(2, 3), skill="cancel"),),
    ),
    scope={"user": MARKUP},
)


def small_library():
    """`cancel` is a pipeline, `refund` has a proposed edit, and `waits` is a candidate."""
    library = etude.Library(read_only=["get_*"], may_write=["cancel_order"])
    store = library._store
    main = {"SKILL.md": b"---\nname: cancel\ndescription: Cancels an order.\n---\n"}
    files = main | {"pipeline.json": json.dumps(CANCEL, indent=1).encode()}
    library.add(write_folder(Path("in", "cancel"), files=files))
    learn(store, draft("Refund up to 20 dollars."), draft(MARKUP, "waits", lacks="it is new"))
    seen = [cancelling(n, status) for n, status in enumerate(["pending"] * 3 + ["shipped"] * 2, 1)]
    add_episodes(store, [*seen, PLANNED])
    with store.writing() as db:
        db.versions.set_sources(db.skills.find("cancel"), frozenset(one.id for one in seen))
    suggest(store, "Refund up to 35 dollars.")
    return library


def suggest(store, body, name="refund"):
    with store.writing() as db:
        files = {"SKILL.md": markdown(name, body)}
        propose(db, replace(db.skills.find(name), files=files, author="agent", evidence=None))


PRICE = {"get": [{"result": ["get_item"]}, "price"]}
IS_DEAR = {"above": [PRICE, {"threshold": ["price"]}]}
ITEM = {"item": {"slot": ["item"]}}
STATUS = {".status": {"values": ["sold", "lost, or stolen"]}}
PAY_BACK = {
    "format": 2,
    "thresholds": {"price": {"at_most": 95.38, "at_least": 111.6}},
    "request": {"wordings": ["Pay back item {item}"], "slots": {"item": {"kinds": ["number"]}}},
    "steps": [
        {"name": "get_item", "tool": "get_item", "arguments": ITEM},
        {
            "name": "pay",
            "tool": "pay",
            "when": {"not": [IS_DEAR]},
            "arguments": ITEM | {"amount": PRICE},
            "records": [{"of": {"result": ["get_item"]}, "shape": {"": {}, ".price": {}} | STATUS}],
            "amounts": {"amount": {"largest": 95.38, "signs": [1]}},
        },
        {
            "name": "escalate",
            "tool": "escalate",
            "when": IS_DEAR,
            "arguments": ITEM | {"team": "billing", "note": {"composed": ["a note"]}},
            "templates": {"note": "Item {item}"},
        },
    ],
    "answer": {"if": [IS_DEAR, "Escalated.", {"result": ["pay"]}]},
    "preconditions": {
        "results": {
            "get_item": {"": {}, ".price": {"range": [1, 500]}} | STATUS,
            "pay": {"": {}},
            "escalate": {"": {}},
        }
    },
}


def paying_library(pipeline=PAY_BACK):
    """`pay-back` pays for a cheap item and escalates a dear one. An item costs its number."""
    library = etude.Library(read_only=["get_*"], may_write=["pay", "escalate"])
    store, content = library._store, json.dumps(pipeline, indent=1).encode()
    steps = explain(parse_pipeline(content, ""), library._policy.is_write)
    seen = [_paying(price) for price in (20, 60, 120, 140, 300)]
    add_episodes(store, seen)
    found = draft(steps, "pay-back", files={"pipeline.json": content})
    skill, sources = replace(found.skill, form="pipeline"), frozenset(one.id for one in seen)
    learn(store, replace(found, skill=skill, sources=sources))
    change(store, approve, "pay-back")
    return library


def _paying(price):
    item = {"item": str(price)}
    result = json.dumps({"price": price, "status": "sold"})
    calls = [Call(name="get_item", arguments=item, result=result)]
    if price < 100:
        calls.append(Call(name="pay", arguments=item | {"amount": price}, result="ok"))
    else:
        more = {"team": "billing", "note": "It is dear."}
        calls.append(Call(name="escalate", arguments=item | more, result="ok"))
    turns = [Turn(role="assistant", calls=(call,)) for call in calls]
    return Episode(turns=(Turn(role="user", text=f"Pay back item {price}"), *turns), success=True)


def pay_back(library, price, status="sold"):
    """The solution, and the writes that it made."""
    made = []
    tools = {
        "get_item": lambda item: {"price": price, "status": status},
        "pay": lambda item, amount: made.append(f"pay {amount}") or "ok",
        "escalate": lambda item, team, note: made.append(f"{team}: {note}") or "ok",
    }
    return library.solve(f"Pay back item {price}", tools), made
