"""One training run: all that can be refused is, and then come the warm start and GRPO."""

import os
from dataclasses import dataclass
from pathlib import Path

from etude.episodes.episode import Episode
from etude.errors import EtudeError, needing_extra
from etude.labs.train.chains import draw_chains
from etude.labs.train.history import History, history_in
from etude.labs.train.pairs import Pair, pairs_in
from etude.labs.train.recipe import Recipe, claim
from etude.labs.train.reward import Weights
from etude.labs.train.rollouts import Rollout
from etude.llm import local
from etude.progress import Progress
from etude.store.database import Store
from etude.tools.environment import World
from etude.tools.policy import Policy

MIN_PAIRS = 20
WARM_START = "warm-start"


@dataclass(frozen=True)
class Trained:
    adapter: Path
    pairs: int
    left_out: list[str]
    warm_start: History
    reinforcement: History


def train(
    store: Store,
    policy: Policy,
    world: World | None,
    recipe: Recipe,
    folder: Path,
    progress: Progress,
) -> Trained:
    _check(recipe, world)
    chains, processes = [], int(os.environ.get("WORLD_SIZE", 1))
    if world and recipe.steps:
        count = recipe.steps * recipe.chains_a_step * processes
        chains = draw_chains(world, runs_for(store, world), count, recipe.chain, recipe.seed)
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    progress("Loading PyTorch", 0, 1)
    with needing_extra("train", "Training"):
        from etude.labs.train import trainers
    warm = folder / WARM_START if recipe.steps else folder
    needs_warming = bool(recipe.warm_steps) and history_in(warm) is None
    pairs, left_out = enough_pairs(store, policy, progress) if needs_warming else ([], [])
    progress("Loading the model", 0, 1)
    model = local.load(recipe.base, to_train=True)
    with trainers.first_process_first():
        claim(folder, recipe)
    if needs_warming:
        trainers.supervise(model, _within_window(pairs, model, left_out), recipe, warm, progress)
    if world and recipe.steps and history_in(folder) is None:
        if recipe.warm_steps:
            del model  # Two at once might not fit
            model = local.load(str(warm), to_train=True)

        def start(number: int) -> Rollout:
            return Rollout(chains[number], world, store.settings)

        trainers.reinforce(model, start, len(chains), recipe, folder, progress)
    warming = (recipe.warm_steps and history_in(warm)) or []
    reinforcing = (recipe.steps and history_in(folder)) or []
    return Trained(folder, len(pairs), left_out, warming, reinforcing)


def enough_pairs(store: Store, policy: Policy, progress: Progress) -> tuple[list[Pair], list[str]]:
    pairs, left_out = pairs_in(store, policy, progress)
    if len(pairs) < MIN_PAIRS:
        raise EtudeError(
            f"The library gives {len(pairs)} examples, and a warm start takes {MIN_PAIRS}. They "
            "come from the runs of active pipelines and programs, so `etude learn` more logs, or "
            f"do without: --warm-steps 0. {' '.join(left_out[:3])}".strip()
        )
    return pairs, left_out


def runs_for(store: Store, world: World) -> dict[str, Episode]:
    """Return, by request, the newest success of each of the environment's tasks that has one."""
    requests = {task.request for task in world.tasks()}
    with store.reading() as db:
        found = (
            run for run in reversed(db.episodes.summaries()) if run.success and run.task in requests
        )
        ids = {run.task: run.id for run in found}
        return {run.task: run for run in db.episodes.load(list(ids.values()))}


def _check(recipe: Recipe, world: World | None) -> None:
    if not recipe.steps and not recipe.warm_steps:
        raise EtudeError("--steps and --warm-steps are both 0, so there is nothing to train.")
    if recipe.steps and world is None:
        raise EtudeError(
            "Rewards come from an environment. Name one as module:object, or give --steps 0 for "
            "the warm start alone."
        )
    if recipe.steps and recipe.weights == Weights(0, 0, 0):
        raise EtudeError("Every term of the reward is off. Give --outcome or --reuse a weight.")


def _within_window(pairs: list[Pair], model: local.LocalModel, left_out: list[str]) -> list[Pair]:
    """Return the pairs that fit the model. One that was cut would teach it to stop halfway."""
    window = getattr(model.network.config, "max_position_embeddings", None) or float("inf")
    texts = (model.tokenizer.apply_chat_template(p.prompt + p.completion) for p in pairs)
    kept = [
        pair for pair, text in zip(pairs, texts, strict=True) if len(text["input_ids"]) <= window
    ]
    if len(kept) < len(pairs):
        left_out.append(f"{len(pairs) - len(kept)} examples, as the model holds {window} tokens.")
    if len(kept) < MIN_PAIRS:
        raise EtudeError(
            f"Only {len(kept)} examples fit the model's {window} tokens. Lower prompt_tokens "
            "under [budget] in etude.toml, or name another model."
        )
    return kept
