"""How well a model finds, reconciles and forgets facts, through Etude's own checks.

The cases are model-written. Replies are kept under build/, so an interrupted run resumes.
"""

import argparse
import json
import re
import sys
import time
import uuid
from collections import Counter
from pathlib import Path

from benchmarks.judge import wilson
from benchmarks.model import PROGRESS, served_model
from etude.episodes.episode import Turn
from etude.llm.errors import BadReply, ModelUnavailable
from etude.llm.models import Models
from etude.llm.work import answered
from etude.memory.evidence import UserStatement
from etude.memory.extraction import Hearing
from etude.memory.facts import Facts
from etude.store.database import Store
from etude.store.facts import Fact, owner_in

CASES = Path(__file__).with_name("facts_cases.json")


def new_user(facts: Facts) -> Hearing:
    scope = {"user": uuid.uuid4().hex}
    return Hearing(facts, owner_in(scope), scope, "", "", time.time(), "learner")


def extraction(facts: Facts, models: Models, messages: list) -> dict:
    count: Counter[str] = Counter()
    for before, words, patterns in messages:
        hearing = new_user(facts)
        turns = [Turn(role="assistant", text=before), Turn(role="user", text=words)]
        said = hearing.statements(turns)
        try:
            answered(hearing.hear(said), models)
        except BadReply:
            count["unusable_replies"] += 1
        stored = [fact.text for fact in facts.standing(hearing.owner, hearing.scope)]
        count["facts"] += len(patterns)
        count["found"] += sum(any(re.search(one, text) for text in stored) for one in patterns)
        count["messages_with_no_fact"] += not patterns
        count["silent"] += not patterns and not stored
        count["settled_with_no_model"] += not said
        count["dropped_as_ungrounded"] += hearing.ungrounded
        print(f"{words} -> {stored}", flush=True)
    return {
        **count,
        "found_interval": wilson(count["found"], count["facts"]),
        "silent_interval": wilson(count["silent"], count["messages_with_no_fact"]),
    }


def reconciling(facts: Facts, models: Models, pairs: list) -> dict:
    """Losing a true fact is counted apart, since it is worse than keeping a stale one."""
    count: Counter[str] = Counter()
    for old, new, wanted in pairs:
        hearing = new_user(facts)
        facts.add(Fact(old, hearing.owner, hearing.scope, "user", said_at=hearing.said_at - 1))
        answered(hearing.keep(new, new, UserStatement(new, new, "")), models)
        left = [fact.text for fact in facts.standing(hearing.owner, hearing.scope)]
        got = "both" if len(left) == 2 else "new" if left == [new] else "old"
        is_right = got == wanted or (wanted == "either" and got != "both")
        count["right"] += is_right
        count["lost_a_true_fact"] += not is_right and got != "both"
        count["kept_one_too_many"] += not is_right and got == "both"
        print(f"{old} + {new} -> {got}, wanted {wanted}", flush=True)
    return {
        "pairs": len(pairs),
        **count,
        "right_interval": wilson(count["right"], len(pairs)),
        "right_if_always_added": sum(wanted == "both" for *_, wanted in pairs),
    }


def forgetting(facts: Facts, models: Models, requests: list) -> dict:
    """No request has its fact's words, so only the model can choose it."""
    count: Counter[str] = Counter()
    for text, message, is_meant in requests:
        hearing = new_user(facts)
        facts.add(Fact(text, hearing.owner, hearing.scope, "user", said_at=hearing.said_at - 1))
        answered(hearing.forget(message), models)
        count["meant" if is_meant else "not_meant"] += 1
        count["erased" if is_meant else "wrongly_erased"] += bool(hearing.forgotten)
        print(f"{text} + {message} -> {'erased' if hearing.forgotten else 'kept'}", flush=True)
    return dict(count)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", choices=["test", "development"], default="test")
    parser.add_argument("--out", type=Path, default=PROGRESS / "facts")
    options = parser.parse_args(arguments)
    cases, store = json.loads(CASES.read_text("utf-8"))[options.cases], Store(options.out)
    with served_model() as name:
        facts, models = Facts(store), Models(store, name)
        try:
            figures = {
                "extraction": extraction(facts, models, cases["messages"]),
                "reconciling": reconciling(facts, models, cases["pairs"]),
                "forgetting": forgetting(facts, models, cases["requests"]),
            }
        except ModelUnavailable as error:
            sys.exit(f"{error} The benchmark resumes when it is run again.")
    print(json.dumps({"model": name, "cases": options.cases, **figures}))


if __name__ == "__main__":
    main()
