"""Which tools only read, and which writes Etude may make."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

LIBRARY_TOOLS = ("skill_view", "skill_search", "skill_manage")
"""As Etude's own, they touch only its library, where all that they write is a candidate."""


@dataclass(frozen=True)
class Policy:
    read_only: tuple[str, ...] = ()
    may_write: tuple[str, ...] = ()

    def is_write(self, tool: str) -> bool:
        return not _matches_any(self.read_only, tool)

    def allows(self, tool: str) -> bool:
        return not self.is_write(tool) or _matches_any(self.may_write, tool)


@lru_cache(maxsize=4096)
def _matches_any(globs: tuple[str, ...], tool: str) -> bool:
    return any(fnmatchcase(tool, glob) for glob in globs)
