"""An experiment's results, from its folder, even while it runs."""

import json
from pathlib import Path

from etude.labs.experiments.run_log import Results, RunLog, StudyEntry, TrialEntry


def results_in(folder: Path) -> dict[str, Results]:
    """Return the results of each arm begun, baseline first, cut to the tasks that all tried."""
    logs = {path.parent.name: RunLog(path) for path in folder.glob("arms/*/steps.jsonl")}
    trials = {name: log.all(TrialEntry) for name, log in logs.items()}
    begun = [name for name in _in_order(folder, sorted(logs)) if trials[name]]
    count = min((len(trials[name]) for name in begun), default=0)
    return {
        name: Results(
            trials[name][:count], [s for s in logs[name].all(StudyEntry) if s.after < count]
        )
        for name in begun
    }


def _in_order(folder: Path, names: list[str]) -> list[str]:
    """Return the arms as in the last report, then by their last step, since they run in turn."""
    try:
        reported = list(json.loads((folder / "report.json").read_bytes())["arms"])
    except (OSError, ValueError, KeyError, TypeError):
        reported = []
    names = sorted(names, key=lambda name: (folder / "arms" / name / "steps.jsonl").stat().st_mtime)
    return list(dict.fromkeys([*(name for name in reported if name in names), *names]))
