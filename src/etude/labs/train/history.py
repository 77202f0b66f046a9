"""The figures of each step of a stage, and the plot of its reward."""

import json
from pathlib import Path

from etude.llm.local import ADAPTER_FILE
from etude.statistics.charts import Panel, chart, moving_average

FILE_NAME = "history.json"
PLOT = "reward.svg"
FIGURES = ("step", "seconds", "loss", "reward", "solved", "by_reuse")

History = list[dict[str, float]]


def history_in(folder: Path) -> History | None:
    """Return a stage's history, or None until it is finished."""
    is_done = (folder / ADAPTER_FILE).exists()
    return json.loads((folder / FILE_NAME).read_bytes()) if is_done else None


def save_history(folder: Path, logs: History) -> None:
    history = [{k: log[k] for k in FIGURES if k in log} for log in logs if "loss" in log]
    (folder / FILE_NAME).write_text(json.dumps(history), encoding="utf-8")
    if "reward" in history[0]:
        (folder / PLOT).write_text(_plot(history), encoding="utf-8")


def _plot(history: History) -> str:
    window = max(1, len(history) // 8)

    def curve(name: str, times: int = 1) -> list[dict[int, float]]:
        return [moving_average([times * step[name] for step in history], window)]

    panels = [
        Panel(f"Reward, over the last {window}", curve("reward")),
        Panel("Tasks solved", curve("solved", 100), unit="%", top=100),
        Panel("Chains solved by reuse", curve("by_reuse", 100), unit="%", top=100),
    ]
    return chart("Reward", panels, [], "steps")
