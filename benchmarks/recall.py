"""Retrieval: the referee's score, then short and unrelated queries over the same skills."""

import json
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import etude
from etude.settings import save_settings

REFEREE = Path(__file__).resolve().parents[2] / "shared" / "referee" / "recall.py"
QUERIES = json.loads(Path(__file__).with_name("recall_queries.json").read_text(encoding="utf-8"))


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def quality(library, tasks):
    def scores(labelled):
        first, recall = [], []
        for text, gold in labelled:
            names = [m.name.lower().replace("_", "-") for m in library.recall(text, k=5)]
            gold = {name.lower().replace("_", "-") for name in gold}
            first.append(bool(names) and names[0] in gold)
            recall.append(len(gold.intersection(names)) / len(gold))
        means = (round(statistics.mean(values), 3) for values in (first, recall))
        return dict(zip(("first_right", "recall_at_5"), means, strict=True))

    def answered(texts):
        return f"{sum(bool(library.recall(text)) for text in texts)} of {len(texts)}"

    labelled = [(task["instruction"], task["gold_skills"]) for task in tasks]
    chinese = [(text, gold.split()) for text, gold in QUERIES["chinese"].items()]
    return {
        "even_tasks": scores(labelled[::2]),
        "odd_tasks": scores(labelled[1::2]),
        "paraphrases": scores((q, gold.split()) for q, gold in QUERIES["paraphrases"].items()),
        "even_chinese": scores(chinese[::2]),
        "odd_chinese": scores(chinese[1::2]),
        "unrelated_answered": answered(QUERIES["unrelated"]),
        "unrelated_chinese_answered": answered(QUERIES["chinese_unrelated"]),
    }


def accuracy(library, folder, tasks):
    print("Running the referee", file=sys.stderr)
    output = subprocess.run([sys.executable, REFEREE], check=True, stdout=subprocess.PIPE).stdout
    print("Asking the model-written queries", file=sys.stderr)
    figures = json.loads(output.splitlines()[-1]) | quality(library, tasks)
    command = [sys.executable, "-m", "etude", "recall", "merge two PDFs", "--library", folder]
    runs = [timed(subprocess.check_output, command) for _ in range(5)]
    figures["command_seconds"] = round(statistics.median(runs), 2)
    save_settings(folder, embedder="")
    return figures | {"keywords_alone": quality(etude.Library(folder), tasks)}


def main():
    if not REFEREE.exists():
        sys.exit(f"This benchmark needs {REFEREE} and the public data beside it.")
    referee = runpy.run_path(str(REFEREE))
    tasks = referee["read_lines"](referee["DATA"] / "tasks.jsonl")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "library")
        library = etude.Library(folder)
        library.add(referee["write_folders"](Path(scratch, "skills")))
        print(json.dumps(accuracy(library, folder, tasks)))


if __name__ == "__main__":
    main()
