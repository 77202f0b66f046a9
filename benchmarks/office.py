"""Whole tasks done live in WorkBench's office, learned from GPT-4's runs of other tasks.

Every candidate is approved unread, so this measures the compiler and not the gate.
"""

import json

from benchmarks.referee import RUNS, referee


def main():
    office = referee("office")
    runs = [json.loads(line) for line in (RUNS / "office.jsonl").read_bytes().splitlines()]
    print(f"Learning five times from {len(runs)} runs, which takes a few minutes", flush=True)
    print(json.dumps(office.score(runs, approve=True)))


if __name__ == "__main__":
    main()
