"""With no model: finding an earlier message, requests to forget, and the speed of `advise`.

Each set is 50 conversations of one user. Two are real, and the Chinese one is model-written, as
are all of the questions. A question counts only if the very message that it was written for is
among the first five, though another may repeat the answer.
"""

import argparse
import hashlib
import json
import statistics
import sys
import tempfile
import time
from itertools import chain, islice, product
from pathlib import Path

import etude
from benchmarks.judge import wilson
from benchmarks.model import PROGRESS, SHARED
from benchmarks.strategies import LARGE, at_branch, read_cases
from etude.episodes.episode import Episode, Turn
from etude.memory.passages import MAX_MESSAGE
from etude.settings import save_settings

CASES = json.loads(Path(__file__).with_name("memory_cases.json").read_text("utf-8"))
CONVERSATIONS = 50
FIRST = 5
TURNS = 10  # of each conversation that is timed
THINGS = ("sofa", "bicycle", "phone", "cake", "ticket", "plant", "coat", "lamp", "book", "car")


def conversations(name: str) -> list[list[Turn]]:
    if name == "chinese":
        pairs = CASES["chinese_conversations"]
        return [[Turn(role="user", text=a), Turn(role="assistant", text=b)] for a, b in pairs]
    if name == "coding":
        logs = sorted((SHARED / "data" / "coding").glob("*.gz"))[:CONVERSATIONS]
        return [spoken(etude.read_episodes(log)) for log in logs]
    episodes = list(etude.read_episodes(SHARED / "data" / "runs" / f"{name}.jsonl"))
    return [spoken([episode]) for episode in episodes[:CONVERSATIONS]]


def spoken(episodes: list[Episode]) -> list[Turn]:
    turns = (turn for episode in episodes for turn in episode.turns)
    return [turn for turn in turns if turn.role != "system" and turn.text.strip()]


def key_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def finding(library: etude.Library, name: str, questions: list) -> dict:
    scope, answers = {"user": name}, {}
    for number, turns in enumerate(conversations(name)):
        messages = [{"role": turn.role, "content": turn.text} for turn in turns]
        library.record(messages, scope=scope, conversation=str(number))
        answers |= {key_of(turn.text): turn.text[:MAX_MESSAGE].strip() for turn in turns}
    found = advised = 0
    for key, question in questions:
        best = [said.text for said in library.search_messages(question, FIRST, scope=scope)]
        advice = library.advise([{"role": "user", "content": question}], scope=scope)
        found += answers[key] in best
        advised += " ".join(answers[key].split())[:80] in advice.text
        if answers[key] not in best:
            print(f"Missed: {question}", flush=True)
    return {
        "messages": len(answers),
        "questions": len(questions),
        "in_first_five": found,
        "interval": wilson(found, len(questions)),
        "its_start_is_in_the_advice": advised,
    }


def forgetting(library: etude.Library, cases: list, should_erase: bool) -> dict:
    right = 0
    for fact, message in cases:
        scope = {"user": key_of(fact + message)}
        library.remember(fact, scope=scope)
        library.advise([{"role": "user", "content": message}], scope=scope)
        if bool(library.search_facts(scope=scope)) is should_erase:
            print(f"Wrong: {fact} + {message}", flush=True)
        else:
            right += 1
    return {"cases": len(cases), "right": right}


def speed(folder: Path) -> dict:
    """Return CPU times among 5,000 strategies, and 1,000 facts that are all the one user's."""
    library, scope = etude.Library(folder, "none"), {"user": "ann"}
    strategies, messages = read_cases("held_out")
    if not library.search_facts(scope=scope):
        print("Storing the strategies and the facts", file=sys.stderr)
        copies = (at_branch(*pair) for pair in product(range(1, LARGE), strategies))
        for sentence in islice(chain(strategies, copies), LARGE):
            library.teach(sentence)
        for number, thing in product(range(100), THINGS):
            library.remember(f"The user bought a {thing} at branch {number}.", scope=scope)
    library.advise([{"role": "user", "content": "Index them now."}], scope=scope)
    figures = {"facts": len(library.search_facts(k=10**6, scope=scope))}
    for label, has_id in (("alone", False), ("in_a_conversation", True)):
        times, history, run = [], [], time.time()
        for number, message in enumerate(messages):
            history = history if number % TURNS else []
            history.append({"role": "user", "content": message})
            id, start = f"{run} {number // TURNS}", time.process_time()
            library.advise(history, scope=scope, conversation=id if has_id else None)
            times.append(1000 * (time.process_time() - start))
            history.append({"role": "assistant", "content": f"Noted, as number {number}."})
        figures[label] = {
            "median_ms": round(statistics.median(times), 1),
            "p95_ms": round(statistics.quantiles(times, n=20)[-1], 1),
        }
    return figures


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", choices=["test", "development"], default="test")
    parser.add_argument("--parts", nargs="+", default=["finding", "forgetting", "speed"])
    parser.add_argument("--keywords", action="store_true", help="Do without the embedder.")
    options = parser.parse_args(arguments)
    cases, figures = CASES[options.cases], {"cases": options.cases}
    if "finding" in options.parts:  # Kept, since its vectors take a while
        if not SHARED.is_dir():
            sys.exit("Finding messages needs the public data in ../shared.")
        folder = PROGRESS / ("memory-keywords" if options.keywords else "memory")
        if options.keywords:
            save_settings(folder, embedder="")
        library = etude.Library(folder, "none")
        for name in ("coding", "support", "chinese"):
            figures[name] = finding(library, name, cases[name])
    if "forgetting" in options.parts:
        with tempfile.TemporaryDirectory() as place:
            library = etude.Library(place, "none")
            figures["erase"] = forgetting(library, cases["erase"], True)
            figures["keep"] = forgetting(library, cases["keep"], False)
    if "speed" in options.parts:
        figures["speed"] = speed(PROGRESS / "memory-speed")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
