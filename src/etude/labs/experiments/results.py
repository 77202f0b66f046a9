"""An experiment's results, from its folder, even while it runs."""

import json
from pathlib import Path

from etude.labs.experiments.run_log import Results, RunLog, StudyEntry, TrialEntry


def results_in(folder: Path) -> dict[str, Results]:
    """Of each arm that has begun, the baseline first, cut to the tasks that all have tried."""
    ledgers = {path.parent.name: RunLog(path) for path in folder.glob("arms/*/steps.jsonl")}
    trials = {name: ledger.all(TrialEntry) for name, ledger in ledgers.items()}
    begun = [name for name in _in_order(folder, sorted(ledgers)) if trials[name]]
    count = min((len(trials[name]) for name in begun), default=0)
    return {
        name: Results(
            trials[name][:count], [s for s in ledgers[name].all(StudyEntry) if s.after < count]
        )
        for name in begun
    }


def _in_order(folder: Path, names: list[str]) -> list[str]:
    """As in its last report. Arms run one after another, so the others go by their last step."""
    try:
        reported = list(json.loads((folder / "report.json").read_bytes())["arms"])
    except (OSError, ValueError, KeyError, TypeError):
        reported = []
    names = sorted(names, key=lambda name: (folder / "arms" / name / "steps.jsonl").stat().st_mtime)
    return list(dict.fromkeys([*(name for name in reported if name in names), *names]))
