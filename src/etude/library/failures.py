"""What to say about an error in background work. Hooks import it, so it stays light."""

import traceback
from pathlib import Path

from etude.errors import EtudeError


def cause_of(error: BaseException) -> str:
    """Return a sentence about the error that is safe to store.

    An unforeseen error's message may quote the conversation, so only its place is kept.
    """
    if isinstance(error, EtudeError):
        return str(error)
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. Check that it is there, and may be written."
    if isinstance(error, ImportError):
        return f"Python cannot import {error.name}. Install Etude again."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"
    return f"Etude met a {type(error).__name__} at {place}. Please report it."
