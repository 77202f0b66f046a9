"""A model that runs in this process: a folder or a hub name, and perhaps a PEFT adapter on it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from etude.episodes.episode import Turn, Usage
from etude.errors import EtudeError, needing_extra
from etude.llm.errors import ModelUnavailable
from etude.llm.prompt_text import ModelRequest, Reply

PREFIX = "local:"
ADAPTER_FILE = "adapter_config.json"

_lock = threading.Lock()


@dataclass(frozen=True)
class Completion:
    prompt_ids: list[int]
    ids: list[int]
    text: str
    is_whole: bool


@dataclass(frozen=True)
class LocalModel:
    network: Any
    tokenizer: Any

    def sample(
        self, requests: Sequence[ModelRequest], most: int, temperature: float
    ) -> list[Completion]:
        """Return completions, greedy at temperature 0. A model's own settings do not apply."""
        import torch

        tokenizer, ends = self.tokenizer, self._ends()
        prompts = [self.prompt_ids(request) for request in requests]
        batch = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        chance = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        with torch.no_grad(), self._fast_attention() as options:
            rows = self.network.generate(
                **batch.to(self.network.device),
                max_new_tokens=most,
                do_sample=bool(temperature),
                repetition_penalty=1.0,
                eos_token_id=ends,
                pad_token_id=tokenizer.pad_token_id,
                use_cache=True,
                **chance,
                **options,
            )
        samples = []
        for prompt, row in zip(prompts, rows[:, max(map(len, prompts)) :].tolist(), strict=True):
            ids = row[: next((at + 1 for at, token in enumerate(row) if token in ends), None)]
            text = tokenizer.decode(ids, skip_special_tokens=True).strip()
            samples.append(Completion(prompt, ids, text, ids[-1] in ends))
        return samples

    def prompt_ids(self, request: ModelRequest) -> list[int]:
        made = self.tokenizer.apply_chat_template(request.chat, add_generation_prompt=True)
        return list(made["input_ids"])

    @contextmanager
    def _fast_attention(self) -> Iterator[dict[str, int]]:
        """In 16 bits on a CPU, fused attention is several times slower than plain for one token.

        Plain attention's memory grows with the square of a prompt, so that is read in pieces.
        """
        network = self.network
        if network.device.type != "cpu" or not has_bfloat16():
            yield {}
            return
        usual = network.config._attn_implementation
        network.set_attn_implementation("eager")
        try:
            yield {"prefill_chunk_size": 256}
        finally:
            network.set_attn_implementation(usual)

    def _ends(self) -> list[int]:
        own = self.network.generation_config.eos_token_id or []
        return [self.tokenizer.eos_token_id, *([own] if isinstance(own, int) else own)]


def load(source: str, to_train: bool = False) -> LocalModel:
    """Return a model, or raise EtudeError. No code that comes with a model is run."""
    with needing_extra("train", "A local model"):
        import peft
        import torch
        import transformers

    transformers.logging.disable_progress_bar()
    folder, on_gpu = Path(source).expanduser(), torch.cuda.is_available()
    is_adapter = (folder / ADAPTER_FILE).is_file()
    source = str(folder.absolute()) if folder.exists() else source
    dtype = torch.bfloat16 if has_bfloat16() else torch.float32
    try:
        if (folder.is_absolute() or source.startswith(".")) and not folder.exists():
            raise FileNotFoundError("there is no such folder")
        base = (
            peft.PeftConfig.from_pretrained(source).base_model_name_or_path
            if is_adapter
            else source
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(base, trust_remote_code=False)
        network = transformers.AutoModelForCausalLM.from_pretrained(
            base, dtype=dtype, trust_remote_code=False
        )
        if is_adapter:
            network = peft.PeftModel.from_pretrained(network, source, is_trainable=to_train)
    except Exception as error:  # The hub's client and each library raise their own kinds
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise EtudeError(
            f"The model {source} cannot be loaded ({cause}). Name a folder that holds a model or "
            "an adapter, or a model on the Hugging Face Hub."
        ) from None
    if not tokenizer.chat_template:
        raise EtudeError(f"The model {source} has no chat template. Name an instruction-tuned one.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    # Given a slice of a batch, PyTorch would copy the whole output layer for each of its rows.
    network.get_output_embeddings().register_forward_pre_hook(lambda _, x: x[0].contiguous())
    if not to_train:
        network = network.merge_and_unload() if is_adapter else network
        network = network.to("cuda" if on_gpu else "cpu").eval()
    return LocalModel(network, tokenizer)


def has_bfloat16() -> bool:
    """Return whether 16-bit arithmetic is native. Imitated, it is several times slower than 32."""
    import torch

    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported())
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def identity(name: str) -> str:
    """Return a model's name and, for a folder, what tells it from one that was there before."""
    folder = Path(name.removeprefix(PREFIX)).expanduser()
    weights = sorted(folder.glob("*.safetensors")) if name.startswith(PREFIX) else []
    return name + "".join(f" {file.stat().st_mtime_ns}" for file in weights)


def send(name: str, request: ModelRequest) -> Reply:
    if request.tools:
        raise ModelUnavailable(f"The model {name} cannot call tools. Name another for the agent.")
    with _lock:
        try:
            model = _loaded(name, identity(name))
        except EtudeError as error:
            raise ModelUnavailable(str(error)) from None
        [sample] = model.sample([request], request.max_tokens, temperature=0)
    usage = Usage(input_tokens=len(sample.prompt_ids), output_tokens=len(sample.ids))
    failure = None if sample.is_whole else f"was cut off after {len(sample.ids):,} tokens"
    return Reply(Turn(role="assistant", text=sample.text), usage, failure)


@lru_cache(maxsize=1)
def _loaded(name: str, _identity: str) -> LocalModel:
    return load(name.removeprefix(PREFIX))
