"""The half of `beside_mem0` that runs in mem0's environment, and the stopwatch that both use."""

import json
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from benchmarks.speed import median_ms, say, timed
from etude.recall.embedder import load_embedder

K = 3
OWNER = {"user_id": "benchmark"}  # mem0 neither adds nor searches without one


def medians(search, embedder, queries):
    """In ms for each kind of query: whole calls, and the same less their time in the embedder."""
    embed, embedding = embedder._vector, []

    def watched(text):
        started = time.perf_counter()
        vector = embed(text)
        embedding.append(time.perf_counter() - started)
        return vector

    search("merge two PDFs")  # which may load an index
    found = {}
    with patch.object(embedder, "_vector", watched):
        for kind, texts in queries.items():
            embedding.clear()
            whole = [timed(search, text) for text in texts]
            found[f"{kind}_with"] = median_ms(whole)
            found[f"{kind}_without"] = median_ms(
                a - b for a, b in zip(whole, embedding, strict=True)
            )
    return found


def main(scratch, store):
    from mem0 import Memory

    job, vectors = json.loads((scratch / "job.json").read_text()), np.load(scratch / "vectors.npy")
    if not (is_filled := (store / "whole").exists()):
        shutil.rmtree(store, ignore_errors=True)
    # Its clients for a hosted model and embedder are made, and replaced before any use.
    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    where = {"path": str(store), "embedding_model_dims": vectors.shape[1]}
    config = {"vector_store": {"config": where}, "llm": unused, "embedder": unused}
    memory = Memory.from_config(config)
    memory.llm = None
    if not is_filled:
        say("Filling mem0, once")
        known = dict(zip(job["texts"], vectors, strict=True))
        memory.embedding_model = SimpleNamespace(embed=lambda text, _: known[text].tolist())
        for text in job["texts"]:
            memory.add(text, infer=False, **OWNER)
        (store / "whole").touch()
    embedder = load_embedder(job["embedder"], Path())
    memory.embedding_model = SimpleNamespace(embed=lambda text, _: embedder._vector(text).tolist())

    def search(text):
        return memory.search(text, top_k=K, filters=OWNER)["results"]

    if search(job["texts"][-1])[0]["memory"] != job["texts"][-1]:
        sys.exit(f"mem0 does not find the last text that it was given. Delete {store}.")
    print(json.dumps(medians(search, embedder, job["queries"])))
    memory.vector_store.client.close()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
