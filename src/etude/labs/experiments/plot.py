"""An experiment's learning curves."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate

from etude.labs.experiments.run_log import Results
from etude.statistics.charts import Panel, chart, moving_average


def learning_curves(results: Mapping[str, Results]) -> str:
    arms = list(results.values())
    window = max(len(arms[0].trials) // 8, min(len(arms[0].trials), 5))
    success = [moving_average([100 * trial.solved for trial in arm.trials], window) for arm in arms]
    calls = [moving_average([trial.calls for trial in arm.trials], window) for arm in arms]
    panels = [
        Panel(f"Solved, of the last {window}", success, unit="%", top=100),
        Panel(f"Model calls a task, over the last {window}", calls),
        Panel("Tokens so far, with learning", [_spending(arm) for arm in arms]),
    ]
    return chart(f"Learning curves of {', '.join(results)}", panels, list(results), "tasks")


def _spending(arm: Results) -> dict[int, float]:
    learning = Counter({study.after: study.tokens for study in arm.studies})
    spent = (learning[at] + trial.tokens for at, trial in enumerate(arm.trials))
    return dict(enumerate(accumulate(spent, initial=0)))
