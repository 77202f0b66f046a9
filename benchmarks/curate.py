"""Curation of the 262 machine-written public skills: how far they shrink, and what is lost.

As a control, it also plans for the other public skills, nearly all of which should stay apart.
No model is asked unless --model names one. With `--scale N`, it measures speed on N skills instead.
"""

import argparse
import json
import random
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import etude
from etude.curate import apply
from etude.curate.planner import make_plan
from etude.skills.front_matter import parse_front_matter
from etude.text.tokens import estimate_tokens

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "skills" / "skills.jsonl"


def library_of(texts, folder, model):
    print(f"Adding {len(texts):,} skills", file=sys.stderr)
    for name, text in texts.items():
        (folder / "skills" / name).mkdir(parents=True)
        (folder / "skills" / name / "SKILL.md").write_bytes(text.encode())
    library = etude.Library(folder / "library", model)
    library.add(folder / "skills")
    return library


def active(library):
    return {skill.name: skill for skill in library._store.skills.load(state="active")}


def planned(library):
    print("Planning", file=sys.stderr)
    return make_plan(library._store, library._policy, library._models)


def timed(work, *arguments):
    started = time.process_time()
    result = work(*arguments)
    return result, round(time.process_time() - started, 1)


def lines_of(text):
    """Apart from curation's own parser: each line's words, without its marker or its number."""
    lines = (re.sub(r"(?i)^\W*(?:step )?\d*\W*", "", line) for line in text.splitlines())
    return {" ".join(line.split()) for line in lines} - {""}


def lost_lines(old, new):
    kept = lines_of("\n".join(content.decode() for content in new.files.values()))
    body = parse_front_matter(old.files["SKILL.md"], old.name).body
    return len(lines_of(body) - kept), len(lines_of(body))


def size(library):
    skills = active(library).values()
    return {
        "skills": len(skills),
        "index_tokens": sum(estimate_tokens(f"{s.name}: {s.description}") for s in skills),
        "main_file_kb": sum(len(s.files["SKILL.md"]) for s in skills) // 1000,
        "all_files_kb": sum(len(text) for s in skills for text in s.files.values()) // 1000,
    }


def found_again(library, originals, heirs):
    """How often a merged skill's own description finds the skill that now holds it."""
    found = (
        heirs.get(skill.name, skill.name) in [m.name for m in library.recall(skill.description)]
        for skill in originals
    )
    return f"{sum(found)} of {len(originals)}"


def shrinking(texts, folder, model):
    library = library_of(texts, folder, model)
    originals, before = active(library), size(library)
    (steps, plan), seconds = timed(planned, library)
    heirs = {name: step.keeper for step in steps for name in step.retired}
    merged = [originals[name] for name in heirs]
    recalled = found_again(library, merged, {})
    apply.apply(library._store, mine=True)
    now = active(library)
    losses = [lost_lines(skill, now[heirs[skill.name]]) for skill in merged]
    figures = {
        "before": before,
        "after": size(library),
        "steps": len(steps),
        "alike_but_left_apart": len({one.name for one in plan.left} - heirs.keys()),
        "model_calls": plan.models.spent.calls,
        "lines_lost": f"{sum(lost for lost, _ in losses)} of {sum(all for _, all in losses)}",
        "recalled_in_top_3": {"before": recalled, "after": found_again(library, merged, heirs)},
        "plan_cpu_seconds": seconds,
        "steps_in_a_second_plan": len(planned(library)[0]),
    }
    apply.undo(library._store)
    return figures | {"undo_is_exact": active(library) == originals}


def control(texts, folder, model):
    steps, plan = planned(library_of(texts, folder, model))
    merges = {step.keeper: step.retired for step in steps}
    return {"skills": len(plan.members), "merged": sum(map(len, merges.values())), "into": merges}


def scale(texts, folder, count):
    """Each round of the real skills gets its own spelling of the longer words, so it is as alike
    within itself as they are, and unlike the other rounds."""
    chance, made = random.Random(0), {}
    while len(made) < count:
        mark = "".join(chance.choices("bcdfgkpqvxz", k=3))
        for name, text in list(texts.items())[: count - len(made)]:
            front, _, rest = text.partition("description:")
            head, rule, body = rest.partition("\n---")
            first, line, others = head.partition("\n")
            first, body = (re.sub(r"\b(?=[a-z]{6})", mark, part) for part in (first, body))
            made[f"{name}-{mark}"] = f"{front}description:{first}{line}{others}{rule}{body}"
    library = library_of(made, folder, "none")
    (steps, plan), seconds = timed(planned, library)
    return {
        "skills": len(plan.members),
        "steps": len(steps),
        "plan_cpu_seconds": seconds,
        "apply_cpu_seconds": timed(apply.apply, library._store, (), True)[1],
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, metavar="N")
    parser.add_argument("--model", default="none", metavar="PROVIDER:NAME")
    given = parser.parse_args()
    if not DATA.exists():
        sys.exit(f"This benchmark needs the public data at {DATA}.")
    rows = [json.loads(line) for line in DATA.read_text("utf-8").split("\n") if line]
    by_machine, others = (
        {row["folder"]: row["text"] for row in rows if row["machine_written"] is wanted}
        for wanted in (True, False)
    )
    with tempfile.TemporaryDirectory() as scratch:
        if given.scale:
            print(json.dumps(scale(by_machine | others, Path(scratch), given.scale)))
            return
        figures = shrinking(by_machine, Path(scratch, "machine"), given.model)
        figures["control"] = control(others, Path(scratch, "others"), given.model)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
