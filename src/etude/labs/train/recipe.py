"""What a training run is asked to do. It is kept with the run, which resumes only as the same."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from etude.errors import EtudeError
from etude.labs.train.reward import Weights

FORMAT = 1
FILE_NAME = "training.json"


@dataclass(frozen=True)
class Recipe:
    base: str
    warm_steps: int = 200
    steps: int = 100
    chain: int = 2
    group: int = 8
    """How often each chain is tried. Its tries are compared with each other."""
    chains_a_step: int = 1
    """On each device."""
    weights: Weights = field(default_factory=Weights)
    max_tokens: int = 512
    seed: int = 0
    warm_rate: float = 1e-3
    rate: float = 1e-4
    rank: int = 16


def claim(folder: Path, recipe: Recipe) -> None:
    """Record the recipe, or raise EtudeError if the folder holds anything but this same run."""
    path, wanted = folder / FILE_NAME, {"format": FORMAT, **asdict(recipe)}
    if not path.exists():
        draft = path.with_suffix(".new")
        if folder.exists() and any(file != draft for file in folder.iterdir()):
            raise EtudeError(
                f"{folder} is not empty, and holds no training run. Name a new folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(wanted, indent=2), encoding="utf-8")
        draft.replace(path)
    try:
        found = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise EtudeError(f"{path} is damaged. Name a new folder.") from None
    if found.get("format") != FORMAT:
        raise EtudeError(f"{path} is in a newer format than this Etude reads. Upgrade Etude.")
    if changed := [name for name in wanted if found.get(name) != wanted[name]]:
        raise EtudeError(
            f"{folder} holds a run whose {changed[0]} is {found.get(changed[0])}. "
            "Give the same options to go on with it, or name a new folder."
        )
