"""What is fuzzed. Each target offers one spoiled input, and then uses whatever was read of it."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from random import Random
from typing import Any

import httpx2
import skills_ref

import etude
from benchmarks.faults import sample_logs
from benchmarks.faults.mutations import as_json, packed, spoiled, spoiled_bytes, spoiled_text
from benchmarks.faults.places import Place, complaints, runs, tasks, teach
from etude.dsl.operators import OPERATORS
from etude.episodes.atif_export import atif_from
from etude.episodes.episode import Episode
from etude.episodes.openai_chat import messages_from
from etude.episodes.values import Malformed
from etude.library.traffic import relay
from etude.lifecycle.outcomes import add_episodes
from examples.teacher import KINDS

Use = Callable[[], None]
Target = Callable[[Random, int], Use]
"""From a source of chance and the input's number. It raises EtudeError for a refusal."""

PIPELINES = {"cancel": "cancel-order", "refund": "refund-item", "move": "change-address"}

SKILL = """\
---
name: fuzzed
description: >
  Refund an order. Use when: a customer asks.
license: "MIT"  # a comment
allowed-tools: [Read, "Bash(git:*)"]
metadata:
  version: 1.10
  tags:
    - 退款
---

# Refunds

See [the notes](references/notes.md), then run !`date`.
"""
YAML = (
    *(b"&a ", b"*a", b"\nx: &a [1]\ny: *a\n", b"!!python/object:os.sep ", b"!x ", b"\n<<: ", b"? "),
    *(b"\n---\n", b"\n...\n", b"%YAML 1.1\n", b"|", b">-", b": ", b"\n- ", b"#", b"'", b"\n  "),
    *(b'\nx: "\\ud800"\n', b'\ndescription: "\\0"\n', b'\nx: "\\UFFFFFFFF"\n', b"\n? [a]\n: b\n"),
    *(b"\n: x\n", b"\nname:\n", b"\nmetadata: x\n", b"\ndescription: [a]\n", b"\xc2\xa0", b"\x7f"),
    *(b"\nx: " + b"[" * 5000, b"\nx: " + b"{a: " * 20, b"\nx:\n" + b"- " * 5000, b"\xef\xbf\xbe"),
    b"\na0: &a0 [x]\n"
    + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)),
)


def prepare(place: Place) -> None:
    teach(place, *PIPELINES)


def logs(place: Place) -> Target:
    """Every format in turn. What is read is stored, read back, exported and answered."""
    library, path = place.open(), place.root / "log.jsonl"
    samples = list(sample_logs.LOGS.values())

    def use(episodes: list[Episode]) -> None:
        for episode in episodes[:3]:
            add_episodes(library._store, [episode])
            with library._store.reading() as db:
                [stored] = db.episodes.load([db.episodes.stored_id(episode)])
            json.dumps(atif_from(stored), ensure_ascii=False, allow_nan=False).encode()
            with suppress(etude.EtudeError):
                library.next_calls(messages_from(episode.turns[:2]))

    def offer(rng: Random, number: int) -> Use:
        records, chance = samples[number % len(samples)], rng.random()
        content = _as_log(spoiled(records, rng) if chance < 0.8 else records, rng)
        if chance >= 0.8:
            content = spoiled_bytes(content, rng) if chance < 0.94 else packed(content, rng)[0]
        path.write_bytes(content)
        return partial(use, etude.read_episodes(path))

    return offer


def learning(place: Place) -> Target:
    """A log of one kind of task, spoiled in the same way in some runs, and learned from."""
    path = place.root / "log.jsonl"
    samples = [*(runs(kind, 6) for kind in KINDS), sample_logs.SESSIONS, sample_logs.SESSIONS]

    def use(episodes: list[Episode]) -> None:
        (place.root / "own").mkdir(exist_ok=True)
        shutil.copy(place.folder / "etude.toml", place.root / "own")
        try:  # A new library keeps each round short
            library = etude.Library(place.root / "own", "none")
            with complaints() as heard:
                str(library.learn(episodes))
                library.export(place.root / "own" / "out")
            assert not heard, heard
            library.next_calls(messages_from(episodes[0].turns[:1]))
        finally:
            shutil.rmtree(place.root / "own")

    def offer(rng: Random, number: int) -> Use:
        log, alike = list(samples[number % len(samples)]), rng.random()
        for at in range(rng.choice((1, 3, 6))):
            log[at] = log[at] | {"messages": spoiled(log[at]["messages"], Random(alike))}
        path.write_bytes(_as_log(log, rng))
        return partial(use, etude.read_episodes(path))

    return offer


def skills(place: Place) -> Target:
    """`SKILL.md`. What is added is exported as a folder that passes the standard's validator."""
    library = place.open()

    def offer(rng: Random, number: int) -> Use:
        text = spoiled_text(SKILL, rng) if number % 3 == 0 else SKILL
        content = text.encode(errors="surrogatepass")
        content = spoiled_bytes(content, rng, YAML) if number % 3 else content
        _add(library, place, {"SKILL.md": content})
        return partial(_pass_on, library, place, number)

    return offer


def pipelines(place: Place) -> Target:
    """`pipeline.json`, as learned for the example shop. What is added is run."""
    library, kinds = place.open(), list(PIPELINES)
    files = [place.folder / "skills" / name / "pipeline.json" for name in PIPELINES.values()]
    samples = [json.loads(file.read_bytes()) for file in files]
    for name in PIPELINES.values():
        place.do("retire", name)

    def use(kind: str, sample: Any, number: int) -> None:
        task = tasks(kind, 30)[number % 30]
        library.next_calls([{"role": "user", "content": task.request}])
        library.solve(task.request, task.fresh_tools())
        with suppress(etude.EtudeError):
            slots = dict.fromkeys(sample["request"]["slots"], "1042")
            library.run("fuzzed", task.fresh_tools(), **slots)
        if number % 4 == 0:
            place.command("show", "fuzzed", ("--python", "--mermaid")[number // 4 % 2])
        _pass_on(library, place, number)

    def offer(rng: Random, number: int) -> Use:
        kind, sample = kinds[number % len(kinds)], samples[number % len(kinds)]
        chance = rng.random()
        changed = _rebound(sample, rng) if chance < 0.4 else sample
        content = as_json(spoiled(sample, rng) if 0.4 <= chance < 0.9 else changed).encode()
        content = spoiled_bytes(content, rng) if chance >= 0.9 else content
        _add(library, place, {"SKILL.md": SKILL.encode(), "pipeline.json": content})
        return partial(use, kind, sample, number)

    return offer


def requests(place: Place) -> Target:
    """The proxy's three protocols. It passes on what it cannot read, and must know why."""
    relay.DEADLINE = 600  # so that the cap on CPU time is what ends a slow decision
    proxy, troubles = relay.Relay(place.open()._opened, "act"), []
    proxy.learning.stop()
    proxy.metrics.trouble = lambda _kind, _consequence, cause: troubles.append(cause)
    samples = _requests()

    def offer(rng: Random, number: int) -> Use:
        path, request, reply = samples[number % len(samples)]
        chance, headers = rng.random(), {"x-etude-scope": "user=42"}
        body = as_json(spoiled(request, rng) if chance < 0.8 else request).encode()
        if chance >= 0.95:
            headers["x-etude-scope"] = rng.choice(("user=%00", "a=%ff,=", "user=%ED%A0%80", "="))
        elif chance >= 0.9:
            body, headers["content-encoding"] = packed(body, rng)
        elif chance >= 0.8:
            body = spoiled_bytes(body, rng)
        troubles.clear()
        if exchange := proxy.open("POST", path, httpx2.Headers(headers), body).exchange:
            if not proxy.answer(exchange):
                exchange.begin_reply(200)
                exchange.hear(json.dumps(reply).encode())
            proxy.finish(exchange)
            while not proxy.flush():
                pass
        for cause in troubles:
            if not isinstance(cause, Malformed):
                raise RuntimeError(cause) if isinstance(cause, str | etude.EtudeError) else cause
        if troubles:
            raise etude.EtudeError(str(troubles[0]))
        return lambda: None

    return offer


TARGETS: dict[str, Callable[[Place], Target]] = {
    target.__name__: target for target in (logs, learning, skills, pipelines, requests)
}


def _as_log(records: Any, rng: Random) -> bytes:
    if isinstance(records, list) and rng.random() < 0.8:
        return "".join(f"{as_json(one)}\n" for one in records).encode()
    return as_json(records, rng.choice((None, 1))).encode()


def _add(library: etude.Library, place: Place, files: dict[str, bytes]) -> None:
    (folder := place.root / "fuzzed").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    library.add(folder)


def _pass_on(library: etude.Library, place: Place, number: int) -> None:
    with complaints() as heard:
        report = library.export(place.root / "out")
    assert not heard and not report.refused, (heard, report.refused)
    for name in report.written:
        assert not (faults := skills_ref.validate(report.folder / name)), faults
    if number % 4 == 0:
        library.recall("refund an order")
        place.do("show", "fuzzed")
        place.command("lint")


def _term(rng: Random, depth: int) -> Any:
    """An expression that is well formed, whatever it may mean."""
    names = ["order_id", "name", "get_order", "find_customer", "item", "order", "items", "number"]
    if not depth:
        known = [{"result": ["get_order"]}, {"slot": ["order_id"]}, {"list": [1, "a", None]}]
        return rng.choice(
            [*known, {"omit": []}, {"object": []}, "a", 0, -1, 1e308, -(10**300), None]
        )
    operator, record = rng.choice(list(OPERATORS.items()))
    if operator == "convert":
        return {operator: [_term(rng, depth - 1), rng.choice(record.variants)]}
    kinds = record.signature.replace("t*", "t" * rng.randint(0, 3))
    deeper = (rng.choice(names) if k == "s" else _term(rng, rng.randrange(depth)) for k in kinds)
    return {operator: list(deeper)}


def _rebound(sample: Any, rng: Random) -> Any:
    """Still a valid pipeline: with another expression in one place, or with a nest of loops."""
    pipeline, items = deepcopy(sample), {"list": list(range(10))}
    at, term = rng.randrange(len(pipeline["steps"])), _term(rng, 2)
    step, chance = pipeline["steps"][at], rng.random()
    for level in range(rng.choice((2, 12, 30))):
        if chance < 0.1:
            pipeline["steps"][at] = {"each": f"n{level}", "of": items, "steps": [step]}
            step = pipeline["steps"][at]
        elif chance < 0.2:
            term = {"each": [items, "item", True, term]}
    places = [(step, "when"), (pipeline, "answer"), (step, "until" if "each" in step else "when")]
    holder, key = rng.choice(places + [(step["arguments"], k) for k in step.get("arguments", ())])
    holder[key] = term
    return pipeline


def _requests() -> list[tuple[str, Any, Any]]:
    """For each protocol: a path, a request that Etude can answer, and a model's reply."""
    s, names = sample_logs, ("get_order", "cancel_order")
    shared = {"model": "m", "stream": True, "max_tokens": 100, "parallel_tool_calls": True}
    functions = [{"name": name, "parameters": s.SCHEMA} for name in names]
    allowed = {"type": "allowed_tools", "tools": [{"type": "function", "name": n} for n in names]}
    chat = {
        "messages": [{"role": "system", "content": "Help."}, *s.CHAT[:3]],
        "tools": [{"type": "function", "function": one} for one in functions],
        "tool_choice": "auto",
        "stream_options": {"include_usage": True},
    }
    responses = {
        "instructions": "Help.",
        "input": [*s.ITEMS[:1], s.ITEMS[1] | {"id": "fc_etude_1"}, s.ITEMS[2]],
        "tools": [{"type": "function", "allowed_callers": ["direct"], **one} for one in functions],
        "tool_choice": allowed,
        "previous_response_id": None,
        "conversation": None,
    }
    messages = {
        "system": [{"type": "text", "text": "Help."}],
        "messages": s.BLOCKS[:3],
        "tools": [{"name": name, "input_schema": s.SCHEMA} for name in names],
        "tool_choice": {"type": "tool", "name": "cancel_order"},
        "thinking": {"type": "disabled"},
        "cache_control": {"type": "ephemeral"},
    }
    return [
        ("/v1/chat/completions", shared | chat, {"choices": [{"message": s.DONE}]}),
        ("/v1/responses", shared | responses, {"id": "resp_1", "output": s.ITEMS[3:]}),
        ("/v1/messages", shared | messages, s.DONE),
    ]
