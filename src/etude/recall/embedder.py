"""A sentence embedder in ONNX form, from a folder or from the Hugging Face Hub."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from etude.text import lexicon
from etude.text.glossary import glossed

Vectors = NDArray[np.float32]

TOKENIZER_FILE = "tokenizer.json"
MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
MAX_TOKENS = 256
MAX_CHARACTERS = 4000  # more than MAX_TOKENS can hold
HUB_WAIT_SECONDS = 3
TRUST_IN_GLOSS = 0.7
THREADS = min(os.cpu_count() or 1, 8)
ROWS_FOR_A_THREAD = 20_000

_UNRELATED = (
    "Sort the invoices by date and send the oldest to the accountant",
    "Why do leaves change colour in autumn?",
    "Restart the server when the disk is full",
    "A guide to tuning a violin",
    "Measure the dose of the drug for each patient",
    "Who painted the ceiling of this chapel?",
)
_NOT_LATIN = re.compile(r"[^\x00-\u024f\u1e00-\u1eff\u2000-\u206f]+")
_NOT_CHINESE = re.compile("[^\u3400-\u9fff]+")

log = logging.getLogger("etude")


class Embedder:
    def __init__(self, model: Path, tokenizer: Path) -> None:
        # ONNX Runtime reports to its maker unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts run side by side instead, which is quicker
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        with model.open("rb") as file:  # By content, so that a team's machines share their vectors
            self.identity = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}-glossed"
        # To a model without Chinese, all Chinese is the same unknown token, and so all alike.
        encodings = {tuple(self._tokenizer.encode(c).ids) for c in lexicon.text("search.probe")}
        self._multilingual = len(encodings) > 1
        probes = np.array([self._vector(text) for text in _UNRELATED])
        # Some models give unrelated texts a cosine of 0, and others of 0.7.
        self._baseline = float((probes @ probes.T)[np.triu_indices(len(probes), 1)].mean())

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text, or zeros where the model can read none of it."""
        with ThreadPoolExecutor(THREADS) as threads:
            return np.array(list(threads.map(self._vector, texts)))

    def similarity(self, vectors: Vectors, text: str) -> Vectors:
        """Return each vector's cosine with a text, scaled so that unrelated is about 0."""
        above = (_products(vectors, self._vector(text)) - self._baseline) / (1 - self._baseline)
        return above.clip(min=0).astype(np.float32)

    def legibility(self, text: str) -> float:
        """Return the share that the model can read, in bytes, which is fair across scripts."""
        text = text[:MAX_CHARACTERS]
        if not (whole := len(_letters(text))):
            return 0.0
        latin, chinese = _NOT_LATIN.sub("", text), _NOT_CHINESE.sub("", text)
        read = len(_letters(latin)) + TRUST_IN_GLOSS * len(_letters(chinese))
        return 1.0 if self._multilingual else read / whole

    def _legible(self, text: str) -> str:
        text = text[:MAX_CHARACTERS].encode(errors="ignore").decode()
        return text if self._multilingual else _NOT_LATIN.sub(" ", glossed(text))

    def _vector(self, text: str) -> Vectors:
        # One text at a time: a quantized model's result depends on the rest of its batch.
        text = self._legible(text)
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        wanted = {given.name: inputs[given.name] for given in self._session.get_inputs()}
        mean: Vectors = self._session.run(None, wanted)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean) if _letters(text) else np.zeros_like(mean)


@cache
def load_embedder(name: str, library: Path) -> Embedder | None:
    """Return the embedder of this name, or None. A folder is relative to the library's."""
    if not name:
        return None
    folder = library / Path(name).expanduser()
    return _load(folder.resolve() if folder.is_dir() else name)


@cache
def _load(source: Path | str) -> Embedder | None:
    try:
        return Embedder(*(_in_folder(source) if isinstance(source, Path) else _on_hub(source)))
    except Exception as error:  # the hub's client, ONNX Runtime and tokenizers share no base class
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        log.warning(
            "etude: The embedder %s is not available (%s), so Etude ranks by keywords alone. In "
            'etude.toml, set embedder to a folder that holds the model, or to "" to do without.',
            source,
            cause,
        )
        return None


def _in_folder(folder: Path) -> tuple[Path, Path]:
    if files := _pair(lambda file: str(folder / file) if (folder / file).is_file() else None):
        return files
    raise FileNotFoundError(f"it needs {TOKENIZER_FILE} and one of {', '.join(MODEL_FILES)}")


def _on_hub(name: str) -> tuple[Path, Path]:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise FileNotFoundError("there is no such folder")
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    def download(file: str) -> str | None:
        try:
            # A download retries for a long time, so first ask once whether the hub answers.
            hub.get_hf_file_metadata(hub.hf_hub_url(name, file), timeout=HUB_WAIT_SECONDS)
        except EntryNotFoundError:
            return None
        return hub.hf_hub_download(name, file)

    if files := _pair(lambda file: hub.try_to_load_from_cache(name, file)) or _pair(download):
        return files
    raise FileNotFoundError(f"the hub has no {TOKENIZER_FILE} and ONNX model under that name")


def _pair(find: Callable[[str], object]) -> tuple[Path, Path] | None:
    """Return the model and its tokenizer, if `find` gives a path for both."""
    if isinstance(tokenizer := find(TOKENIZER_FILE), str):
        for file in MODEL_FILES:
            if isinstance(model := find(file), str):
                return Path(model), Path(tokenizer)
    return None


def _products(rows: Vectors, vector: Vectors) -> Vectors:
    """Return dot products by row: for one large product, BLAS's threads spin on busy cores."""

    def of(part: Vectors) -> Vectors:
        return (part[:, np.newaxis] @ vector)[:, 0]

    if (parts := min(THREADS, len(rows) // ROWS_FOR_A_THREAD)) < 2:
        return of(rows)
    with ThreadPoolExecutor(parts) as threads:
        return np.concatenate(list(threads.map(of, np.array_split(rows, parts))))


def _letters(text: str) -> bytes:
    return "".join(filter(str.isalpha, text)).encode()
