"""The two stages, on TRL's trainers. Each writes a PEFT adapter, and goes on after a kill."""

import json
import random
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import accelerate
import datasets
import huggingface_hub.constants
import peft
import torch
import transformers
import trl
from trl.models import unwrap_model_for_generation

from etude.labs.train.history import save_history
from etude.labs.train.pairs import Pair
from etude.labs.train.recipe import Recipe
from etude.labs.train.reward import is_solved_by_reuse, rewards
from etude.labs.train.rollouts import Rollout
from etude.llm.local import ADAPTER_FILE, LocalModel, has_bfloat16
from etude.progress import Progress

PAIRS_A_STEP = 8
AT_ONCE = 4 if torch.cuda.is_available() else 1
"""Sequences in one pass through the network. One keeps a CPU busy, and needs no padding."""
SECONDS_BETWEEN_CHECKPOINTS = 60

huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # or TRL reports each run to its makers
datasets.disable_progress_bars()


def first_process_first() -> AbstractContextManager[None]:
    state = accelerate.PartialState(cpu=not torch.cuda.is_available())
    in_turn: AbstractContextManager[None] = state.main_process_first()
    return in_turn


def supervise(
    model: LocalModel, pairs: Sequence[Pair], recipe: Recipe, folder: Path, progress: Progress
) -> None:
    config = trl.SFTConfig(
        **_arguments(recipe, folder),
        max_steps=recipe.warm_steps,
        learning_rate=recipe.warm_rate,
        gradient_accumulation_steps=PAIRS_A_STEP // AT_ONCE,
        max_length=None,
    )
    rows = [asdict(pair) for pair in random.Random(recipe.seed).sample(pairs, len(pairs))]
    trainer = trl.SFTTrainer(**_parts(model, recipe, rows), args=config)
    _train(trainer, "Warm start", folder, progress)


def reinforce(
    model: LocalModel,
    start: Callable[[int], Rollout],
    chains: int,
    recipe: Recipe,
    folder: Path,
    progress: Progress,
) -> None:
    """Train by GRPO. `start` begins a rollout of the chain with that number.

    TRL compares the completions of one row with each other. So each task of a chain is a row,
    and its reward is compared with those of the same task in the chain's other tries.
    """
    size = recipe.chain * recipe.group

    def roll_out(prompts: list[str], trainer: Any) -> dict[str, list[Any]]:
        tries = [start(int(number)) for number in prompts[::size] for _ in range(recipe.group)]
        sampled = []
        with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as network:
            policy = replace(model, network=network)
            for _ in range(recipe.chain):
                requests = [rollout.request() for rollout in tries]
                sampled.append(policy.sample(requests, recipe.max_tokens, config.temperature))
                for rollout, sample in zip(tries, sampled[-1], strict=True):
                    rollout.take(sample.text)
        earned = [rewards(rollout.attempts, recipe.weights) for rollout in tries]
        rows = [
            (task, first + n)
            for first in range(0, len(tries), recipe.group)
            for task in range(recipe.chain)
            for n in range(recipe.group)
        ]

        def kept(ids: list[int], task: int, n: int) -> list[int]:
            """Tries that all earn the same give no gradient, so one token stands in for each."""
            peers = earned[n - n % recipe.group :][: recipe.group]
            return ids if len({peer[task] for peer in peers}) > 1 else ids[-1:]

        return {
            "prompt_ids": [kept(sampled[task][n].prompt_ids, task, n) for task, n in rows],
            "completion_ids": [kept(sampled[task][n].ids, task, n) for task, n in rows],
            "logprobs": None,  # type: ignore[dict-item]  # The samples are on-policy
            "earned": [earned[n][task] for task, n in rows],
            "solved": [tries[n].attempts[task].solved for task, n in rows],
            "by_reuse": [is_solved_by_reuse(tries[n].attempts) for _, n in rows],
        }

    def reward(earned: list[float], log_metric: Any, **columns: Any) -> list[float]:
        for name in ("solved", "by_reuse"):
            log_metric(name, sum(columns[name]) / len(earned))
        return earned

    at_once = next(n for n in range(AT_ONCE, 0, -1) if size % n == 0)
    config = trl.GRPOConfig(
        **_arguments(recipe, folder) | {"per_device_train_batch_size": at_once},
        max_steps=recipe.steps,
        learning_rate=recipe.rate,
        gradient_accumulation_steps=recipe.chains_a_step * size // at_once,
        num_generations=recipe.group,
        max_completion_length=recipe.max_tokens,
        shuffle_dataset=False,
    )
    rows = [{"prompt": str(number)} for number in range(chains) for _ in range(recipe.chain)]
    trainer = trl.GRPOTrainer(
        **_parts(model, recipe, rows), args=config, reward_funcs=reward, rollout_func=roll_out
    )
    _train(trainer, "Reinforcement", folder, progress)


def _arguments(recipe: Recipe, folder: Path) -> dict[str, Any]:
    on_gpu = torch.cuda.is_available()
    return {
        "output_dir": str(folder / "checkpoints"),
        "per_device_train_batch_size": AT_ONCE,
        "warmup_steps": 5,
        "seed": recipe.seed,
        "use_cpu": not on_gpu,
        "bf16": has_bfloat16(),
        "activation_checkpointing": on_gpu,  # On a CPU, time is scarcer than memory
        "dataloader_pin_memory": on_gpu,
        "save_strategy": "no",  # _Watch asks for checkpoints, by the clock
        "save_total_limit": 2,
        "logging_steps": 1,
        "disable_tqdm": True,
        "report_to": "none",
    }


def _parts(model: LocalModel, recipe: Recipe, rows: list[dict[str, Any]]) -> dict[str, Any]:
    transformers.set_seed(recipe.seed)
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=recipe.rank,
        lora_alpha=2 * recipe.rank,
        target_modules="all-linear",
    )
    return {
        "model": model.network,
        "processing_class": model.tokenizer,
        "train_dataset": datasets.Dataset.from_list(rows),
        "peft_config": None if isinstance(model.network, peft.PeftModel) else lora,
    }


def _train(trainer: Any, stage: str, folder: Path, progress: Progress) -> None:
    checkpoints = Path(trainer.args.output_dir)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(_Watch(stage, folder, progress, trainer.accelerator))
    trainer.train(resume_from_checkpoint=_last_checkpoint(checkpoints))
    trainer.save_model(str(checkpoints / "last"))
    if trainer.accelerator.is_main_process:
        save_history(folder, trainer.state.log_history)
        saved = (file for file in (checkpoints / "last").iterdir() if file.suffix != ".bin")
        for file in sorted(saved, key=lambda file: file.name == ADAPTER_FILE):  # which ends a stage
            file.replace(folder / file.name)
        shutil.rmtree(checkpoints)
    trainer.accelerator.wait_for_everyone()


def _last_checkpoint(folder: Path) -> str | None:
    """Return the last whole checkpoint. A kill may cut one short, and its state is written last."""
    whole = {}
    for path in folder.glob("checkpoint-*/trainer_state.json"):
        try:
            whole[json.loads(path.read_bytes())["global_step"]] = str(path.parent)
        except ValueError:
            continue
    return whole[max(whole)] if whole else None


class _Watch(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, stage: str, folder: Path, progress: Progress, accelerator: Any) -> None:
        self._stage, self._folder, self._progress = stage, folder, progress
        self._saved_at = self._logged_at = time.monotonic()
        self._accelerator = accelerator

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._logged_at = time.monotonic()
        self._progress(self._stage, state.global_step, state.max_steps)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_due = time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS
        # Every process must save at the same step, and their clocks differ.
        votes = self._accelerator.gather(torch.tensor([is_due], device=self._accelerator.device))
        control.should_save = bool(votes.any())

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        now = time.monotonic()
        state.log_history[-1]["seconds"], self._logged_at = now - self._logged_at, now
        if (name := "reward" if "reward" in logs else "loss") in logs:
            doing = f"{self._stage}, {name} {logs[name]:.2f}"
            self._progress(doing, state.global_step, state.max_steps)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._saved_at = time.monotonic()
        if state.is_world_process_zero:
            save_history(self._folder, state.log_history)
