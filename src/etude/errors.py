"""The one exception that Etude raises on purpose."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

GARBLED = "A value in the library's database is damaged. Run `etude check`, and restore a backup."


class EtudeError(Exception):
    """Something that a user can put right. The message gives the place, cause and next step."""


def unusable_folder_error(error: OSError, place: object) -> EtudeError:
    """Return the error to show for a folder of Etude's that it cannot use."""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    advice = (
        "Free some space on that disk" if is_full else "Make that folder and its files writable"
    )
    return EtudeError(f"{place}: {error.strerror}. {advice}, or name another.")


@contextmanager
def needing_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn an ImportError in the block into an EtudeError that names the extra to install."""
    try:
        yield
    except ImportError as error:
        # A bare `pip install etude[...]` could fetch another project of the same name.
        raise EtudeError(
            f"{feature} needs the `{extra}` extra ({error}). Install Etude again with it: "
            f"pip install '.[{extra}]' in its folder, or pip install 'etude[{extra}] @ git+URL'."
        ) from None


class Unavailable(EtudeError):
    """The library stayed locked, or its server is away. Trying again may work."""


class Damaged(EtudeError, ValueError):
    """What the engine gave back is not what was stored."""
