"""Loading the embedder while the prompt hook imports the store, and without the hub's client."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from etude.library.coding.spool import Spool
from etude.recall.embedder import TOKENIZER_FILE, load_embedder

NOTE = "embedder.json"


def note_embedder(spool: Spool, name: str) -> None:
    """Say where the embedder is. Outside a hook, a missing one is downloaded."""
    folders = {}
    if load_embedder(name, spool.library):
        folder = spool.library / Path(name).expanduser()
        if not folder.is_dir():
            from huggingface_hub import try_to_load_from_cache

            folder = Path(str(try_to_load_from_cache(name, TOKENIZER_FILE))).parent
        folders[name] = str(folder)
    spool.write(NOTE, json.dumps(folders))


def noted_folders(spool: Spool) -> dict[str, str]:
    """Return where each embedder was last found, by its name in `etude.toml`."""
    with suppress(ValueError):
        noted = json.loads(note.text) if (note := spool.read(NOTE)) else {}
        return {name: folder for name, folder in noted.items() if Path(folder).is_dir()}
    return {}


@contextmanager
def preloading(spool: Spool) -> Iterator[None]:
    """Load the embedder during the block. Its native code runs beside Python's imports."""
    threads = [
        threading.Thread(target=load_embedder, args=(folder, spool.library))
        for folder in noted_folders(spool).values()
    ]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()
