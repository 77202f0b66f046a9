"""The hooks as whole processes, on a library of realistic size, and which prompts get a lesson.

The transcripts are scripted, and the prompts and their labels are model-written.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import etude
from etude.library.coding.learner import is_learning
from etude.library.coding.spool import Spool
from etude.strategies.lessons import LessonSelector

FIXES = {
    "pytest tests": "uv run pytest tests",
    "ruff check .": "uv run ruff check .",
    "npm run build": "pnpm run build",
    "docker-compose up -d": "docker compose up -d",
    "python scripts/seed.py": "python3 scripts/seed.py",
}
PARTS = "cart checkout invoice catalogue search account shipping coupon review report"
CASES = Path(__file__).with_name("hook_prompts.json")
_sessions = count()


def write_transcript(folder: Path, project: Path, tasks: int = 5, calls: int = 10) -> Path:
    """In each task the agent reads files, and runs a command that fails until it is changed."""
    session, rows = next(_sessions), []

    def row(kind: str, content: object) -> None:
        about = {"type": kind, "uuid": f"{session}-{len(rows)}", "sessionId": f"s{session}"}
        about |= {"parentUuid": rows[-1]["uuid"] if rows else None, "cwd": str(project)}
        moment = f"2026-03-01T10:{len(rows) // 60:02}:{len(rows) % 60:02}Z"
        message = {"id": f"m{len(rows)}", "role": kind, "content": content}
        rows.append(about | {"timestamp": moment, "message": message})

    def use(tool: str, arguments: dict, result: str, failed: bool = False) -> None:
        id = f"t{len(rows)}"
        row("assistant", [{"type": "tool_use", "id": id, "name": tool, "input": arguments}])
        answer = {"type": "tool_result", "tool_use_id": id, "content": result, "is_error": failed}
        row("user", [answer])

    for task in range(tasks):
        row("user", f"Implement part {task} of ticket {session}")
        for read in range(calls - 2):
            lines = (f"    total_{n} = price(item_{session}_{read}, {task})" for n in range(40))
            use("Read", {"file_path": f"src/module_{read}.py"}, "\n".join(lines))
        before, after = list(FIXES.items())[(session + task) % len(FIXES)]
        missing = f"Exit code 127\nbash: {before.split()[0]}: command not found"
        use("Bash", {"command": before}, missing, failed=True)
        use("Bash", {"command": after}, "done")
        row("assistant", [{"type": "text", "text": "Done."}])
    path = folder / f"{session}.jsonl"
    path.write_text("".join(f"{json.dumps(one)}\n" for one in rows), "utf-8")
    return path


def relevance(library: etude.Library, scope: dict, prompts: dict) -> dict:
    """Each prompt is labelled with a phrase of the lesson that it calls for, or with nothing."""
    lessons, found, noise = LessonSelector(library._store), [], []
    for prompt, wanted in prompts.items():
        given = [entry.strategy.words for entry in lessons.for_prompt(prompt, scope)]
        is_right = any(wanted in words for words in given) if wanted else not given
        (found if wanted else noise).append(is_right)
        if not is_right:
            print(f"{prompt!r} wanted {wanted!r}, and got {given}", file=sys.stderr)
    return {
        "related": len(found),
        "related_given_their_lesson": sum(found),
        "unrelated": len(noise),
        "unrelated_given_nothing": sum(noise),
    }


def measure(sessions: int = 100, repeats: int = 9, cases: str = "test") -> dict:
    data = json.loads(CASES.read_text("utf-8"))
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch).resolve() / "shop"
        (project / ".git").mkdir(parents=True)
        library = etude.Library(project / ".etude", "none")
        library.learn([write_transcript(Path(scratch), project) for _ in range(sessions)])
        library.teach("\n".join(data["taught"]))
        figures = relevance(library, {"project": str(project)}, data[cases])
        library.teach("\n".join(_more_rules()))
        lessons = len(LessonSelector(library._store).entries())
        times = _times(project, repeats)
    return {"sessions": sessions, "lessons": lessons, **times, **figures}


def _more_rules() -> Iterator[str]:
    for part in PARTS.split():
        for side in ("API", "page", "schema", "worker", "cache"):
            for verb in ("change", "remove", "profile", "document"):
                yield f"When you {verb} the {part} {side}, tell the {part} team."


def _times(project: Path, repeats: int) -> dict:
    # An installed Etude has its bytecode, so the first run of each hook writes it, untimed.
    environment = os.environ | {"ETUDE_HOOK_SECONDS": "300"}
    environment["PYTHONPYCACHEPREFIX"] = os.environ.get("PYTHONPYCACHEPREFIX") or str(
        project.parent / "bytecode"
    )
    for name in ("PYTHONDONTWRITEBYTECODE", "ETUDE_LIBRARY", "CLAUDE_PROJECT_DIR"):
        environment.pop(name, None)
    options = {"cwd": project, "env": environment, "capture_output": True, "check": True}
    subprocess.run([sys.executable, "-m", "etude", "install", "claude-code", "--yes"], **options)
    hooks = json.loads((project / ".claude/settings.local.json").read_text("utf-8"))["hooks"]
    desk = Spool(project / ".etude")

    def fire(event: str, **fields: str) -> tuple[float, float, bytes]:
        given = json.dumps({"session_id": f"b{next(_sessions)}", "cwd": str(project)} | fields)
        command = hooks[event][0]["hooks"][0]["command"]
        started, used = time.perf_counter(), _cpu_of_children()
        done = subprocess.run(command, shell=True, input=given.encode(), **options)
        return time.perf_counter() - started, _cpu_of_children() - used, done.stdout

    figures = {}
    for name, prompt in (("prompt", "fix the failing test"), ("chinese_prompt", "修复失败的测试")):
        runs = [fire("UserPromptSubmit", prompt=prompt) for _ in range(repeats + 1)][1:]
        # Without the embedder, an English lesson is not found from Chinese.
        if prompt.isascii() and not all(b"uv run pytest" in output for *_, output in runs):
            sys.exit(f"The prompt hook did not add the lesson. {desk.read('prompt.problem')}")
        figures |= _summary(f"{name}_hook", runs)
    runs, learning = [], []
    for _ in range(min(repeats, 3) + 1):
        runs.append(fire("Stop", transcript_path=str(write_transcript(project.parent, project))))
        started = time.perf_counter()
        while desk.queued() or is_learning(desk):
            if problem := desk.read("learner.problem"):
                sys.exit(f"The learner failed. {problem.text}")
            time.sleep(0.1)
        learning.append(time.perf_counter() - started)
    learner = {"learner_seconds": round(statistics.median(learning[1:]), 1)}
    return figures | _summary("stop_hook", runs[1:]) | learner


def _summary(name: str, runs: list[tuple[float, float, bytes]]) -> dict:
    walls, cpus, _ = zip(*runs, strict=True)
    return {
        f"{name}_seconds": round(statistics.median(walls), 3),
        f"{name}_slowest_seconds": round(max(walls), 3),
        f"{name}_cpu_seconds": round(statistics.median(cpus), 3),
    }


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--cases", choices=["test", "development"], default="test")
    print(json.dumps(measure(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
