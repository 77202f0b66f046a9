"""Etude turns an agent's logs into skills that a person can read and a machine can run.

The names here and `etude.browser.Browser` are the public API. The rest is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.episodes.reader import read_episodes
    from etude.library.facade import Library
    from etude.serve.proxy.clients import wrap
    from etude.tools.mcp_client import mcp_tools

__all__ = ["EtudeError", "Library", "mcp_tools", "read_episodes", "wrap"]

# SQLAlchemy and pydantic are slow to import, so they load on first use.
_HOMES = {
    "Library": "etude.library.facade",
    "mcp_tools": "etude.tools.mcp_client",
    "read_episodes": "etude.episodes.reader",
    "wrap": "etude.serve.proxy.clients",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'etude' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
