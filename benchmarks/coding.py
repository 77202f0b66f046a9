"""Lessons from real Claude Code transcripts: what is learned, and whether it comes in time.

It learns from all of them, and then from the earlier two thirds, replaying the hooks over the rest.
A replay shows what the agent would have been told, and not what it would then have done.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import etude
from etude.episodes.episode import Call, Episode
from etude.library.coding.cues import finished_call, text_at
from etude.library.coding.prompt import text_for
from etude.library.coding.spool import COMMAND, Spool
from etude.skills.strategy import strategy_in
from etude.text.tokens import estimate_tokens

DATA = Path(__file__).resolve().parents[2] / "shared/data/coding"

# What recurs in that data, by a model-labelled count. One active lesson must match the pattern.
EXPECTED = {
    "lint": r"use `mise run lint`",
    "test": r"use `mise run test`",
    "fmt": r"use `mise run fmt`",
    "test:integration": r"`mise run test:integration`",
    "test:ci": r"`mise run test:ci`",
    "fmt && lint": r"`mise run fmt && mise run lint`",
    "-tags=integration": r"integration_test.*`-tags=integration`",
    "go build -tags e2e": r"`go build -tags.e2e.*fails",
    "cli/commands": r"cli/commands` does not exist",
    ".golangci.yml": r"\.golangci\.yml` does not exist.*\.golangci\.yaml",
    "errcheck": r"`errcheck`",
    "nilerr": r"`nilerr`",
    "wrapcheck": r"`wrapcheck`",
    "an edit before a read": r"has not been read.*`Read`",
    "an ambiguous edit": r"matches of the string.*`old_string`",
    "the most opened file": r"reads `\S+/manual_commit_hooks\.go`",
}

# Failures are told apart here without the learner's help, so that it does not mark its own work.
NO_MISTAKE = re.compile(r"user doesn't want|Sibling tool call|Permission to use")
RULE = re.compile(r"^\S+:\d+(?::\d+)?: .* \((\w+)\)$", re.MULTILINE)
CAUSE = re.compile(r"^\S+:\d+:\d+: (.*)|^\s*(--- FAIL: \S+)", re.MULTILINE)

Signature = tuple[str, str]
"""The kind of a failure, and the text by which a repeat of it is known."""


def signatures(call: Call, project: str) -> set[Signature]:
    result = re.sub(r"</?tool_use_error>|^Exit code \d+\n?", "", call.result or "")
    if call.name == "Bash" and (rules := RULE.findall(result)):  # `| tail` hides the status
        return {("finding", rule) for rule in rules}
    if not call.failed or not result or NO_MISTAKE.search(result[:200]):
        return set()
    if call.name == "Bash":
        cause = CAUSE.search(result)
        return {("command", cause[1] or cause[2] if cause else result.splitlines()[0])}
    if "does not exist" in result[:50]:
        path = str(call.arguments.get("file_path") or call.arguments.get("path"))
        return {("path", path.removeprefix(f"{project}/"))}
    return {("tool", re.sub(r"\d+", "…", re.split(r"\.\s|\.$|\n", result)[0]))}


def repeated(found: set[Signature], earlier: set[Signature]) -> set[Signature]:
    """Return the earlier failures that these repeat. A missing folder's files are missing too."""
    folders = {("path", str(Path(text).parent)) for kind, text in found if kind == "path"}
    return (found | folders) & earlier


def lessons_of(library: etude.Library, state: str = "active") -> dict[str, str]:
    """Return each lesson's words, with its line in the brief, or else the words again."""
    skills = library._store.skills.load(form="strategy", state=state)
    words = [strategy_in(skill).words for skill in skills]
    cues = [json.loads(skill.files["cue.json"]) for skill in skills]
    return {text: cue.get("brief", text) for text, cue in zip(words, cues, strict=True)}


def event_of(call: Call) -> dict | None:
    """Return what Claude Code would send to the tool hook. A rejected input fires no hook."""
    result, about = call.result or "", {"tool_name": call.name, "tool_input": call.arguments}
    if result.startswith("<tool_use_error>") or NO_MISTAKE.search(result[:200]):
        return None
    if call.failed:
        return about | {"hook_event_name": "PostToolUseFailure", "error": result}
    response = {"hook_event_name": "PostToolUse", "tool_response": {"stdout": result}}
    return about | response if call.name == "Bash" else None


def replay(library: Path, learned: list[list[Episode]], later: list[list[Episode]]) -> dict:
    spool, lessons = Spool(library), lessons_of(etude.Library(library, "none"))
    earlier = {
        signature
        for conversation in learned
        for episode in conversation
        for call in episode.calls
        for signature in signatures(call, episode.scope["project"])
    }
    tokens, failures, repeats, in_time = [], 0, Counter(), Counter()
    for conversation in later:
        name, project = str(conversation[0].conversation), conversation[0].scope["project"]
        shown = text_for(spool, None, name, [Path(project)])
        for turn in (turn for episode in conversation for turn in episode.turns):
            if turn.role == "user":
                shown += text_for(spool, turn.text, name, [Path(project)])
            for call in turn.calls:
                if event := event_of(call):
                    shown += text_at(spool, finished_call(event), name, "", [Path(project)])
                failures += bool(found := signatures(call, project))
                if again := sorted(repeated(found, earlier)):
                    had = [w for w, line in lessons.items() if w in shown or line in shown]
                    is_told = any(f"`{text}`" in words for _, text in again for words in had)
                    repeats[again[0][0]] += 1
                    in_time[again[0][0]] += is_told
                    if not is_told:
                        print(f"Not told: {again}", file=sys.stderr)
        tokens.append(estimate_tokens(shown))
    return {
        "later_conversations": len(later),
        "later_failures": failures,
        "repeats": repeats.total(),
        "repeats_told_in_time": in_time.total(),
        "told_by_kind": {kind: f"{in_time[kind]} of {count}" for kind, count in repeats.items()},
        "tokens_median": statistics.median(tokens),
        "tokens_most": max(tokens),
    }


def time_tool_hook(library: Path, conversation: list[Episode], scratch: Path) -> dict:
    """Run the tool hook as a whole process. The first run writes its bytecode, untimed."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, *COMMAND, "hook", "tool", "--library", str(library)]
    calls = (call for episode in conversation for call in episode.calls)
    about = {"session_id": "timed", "cwd": conversation[0].scope["project"]}
    walls, cpus = [], []
    for event in list(filter(None, map(event_of, calls)))[:21]:
        started, used = time.perf_counter(), _cpu_of_children()
        given = json.dumps(event | about).encode()
        subprocess.run(command, input=given, env=environment, capture_output=True, check=True)
        walls.append(time.perf_counter() - started)
        cpus.append(_cpu_of_children() - used)
    if problem := Spool(library).read("tool.problem"):
        sys.exit(f"The tool hook failed. {problem.text}")
    return {
        "tool_hook_ms": round(1000 * statistics.median(walls[1:])),
        "tool_hook_cpu_ms": round(1000 * statistics.median(cpus[1:])),
    }


def learn_all(data: Path, folder: Path) -> dict:
    library = etude.Library(folder, "none")
    started, used = time.perf_counter(), time.process_time() + _cpu_of_children()
    library.learn(data)
    wall, cpu = time.perf_counter() - started, time.process_time() + _cpu_of_children() - used
    active = lessons_of(library)
    print(*active, sep="\n", file=sys.stderr)
    missed = [name for name, sign in EXPECTED.items() if not re.search(sign, "\n".join(active))]
    figures = {"lessons": len(active), "candidates": len(lessons_of(library, "candidate"))}
    if data == DATA:
        figures |= {"expected_learned": len(EXPECTED) - len(missed), "expected_missed": missed}
    return figures | {"learn_seconds": round(wall, 1), "learn_cpu_seconds": round(cpu, 1)}


def measure(data: Path = DATA) -> dict:
    if not data.is_dir():
        sys.exit(f"{data} does not exist. Name a folder of one project's transcripts with --data.")
    by_name = defaultdict(list)
    for episode in sorted(etude.read_episodes(data), key=lambda episode: episode.started_at):
        by_name[episode.conversation].append(episode)
    conversations = list(by_name.values())
    cut = len(conversations) * 2 // 3
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        figures = {"conversations": len(conversations)} | learn_all(data, scratch / "all")
        library = scratch / "earlier"
        etude.Library(library, "none").learn([e for tasks in conversations[:cut] for e in tasks])
        figures |= replay(library, conversations[:cut], conversations[cut:])
        longest = max(conversations[cut:], key=lambda tasks: sum(len(e.calls) for e in tasks))
        return figures | time_tool_hook(library, longest, scratch)


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="One project's transcripts.")
    print(json.dumps(measure(parser.parse_args().data)))


if __name__ == "__main__":
    main()
