"""Where a user's MCP servers are: a URL, a command line, or a client's own settings file."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from etude.errors import EtudeError
from etude.text.decoding import decode_text

ServerSource = str | os.PathLike[str] | Mapping[str, Any]

TABLES = ("mcpServers", "servers", "mcp_servers")  # Claude and Cursor, VS Code, Codex
OWN_ARGUMENTS = ["-m", "etude", "mcp"]
"""By which an entry that `etude install` wrote is known."""

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class Server(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    name: str
    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    env_vars: list[str] = []
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = Field(
        default={}, validation_alias=AliasChoices("headers", "http_headers")
    )
    bearer_token_env_var: str = ""


def servers_in(source: ServerSource) -> list[Server]:
    """Return the servers that a URL, a command line, a settings file or its content names."""
    if isinstance(source, Mapping):
        return _servers_in_settings(source, "The MCP settings")
    text = os.fspath(source).strip()
    if re.match("https?://", text, re.IGNORECASE):
        # Only the host is ever shown, since the rest of a URL may hold a key.
        return [Server(name=urlsplit(text).netloc.rpartition("@")[2], url=text)]
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's version raises on `~typo`)
    is_named_as_settings = path.suffix.lower() in (".json", ".toml")
    if is_named_as_settings and (" " not in text or path.exists()):
        return _servers_in_settings(_read_settings(path), str(path))
    try:
        words = [str(path)] if path.is_file() else shlex.split(text, posix=os.name != "nt")
    except ValueError as error:
        raise EtudeError(f"The MCP server's command cannot be read: {error}.") from None
    if not words:
        raise EtudeError("Name an MCP server: a URL, a command line, or a file such as .mcp.json.")
    # As in a shell, a command that a person typed gets their environment.
    return [Server(name=words[0], command=words[0], args=words[1:], env=dict(os.environ))]


def is_etude(entry: object) -> bool:
    """Return whether an entry in a client's settings starts Etude's own server."""
    args = entry.get("args") if isinstance(entry, Mapping) else None
    return isinstance(args, list) and OWN_ARGUMENTS in (args[:3], args[1:4])


def _read_settings(path: Path) -> object:
    try:
        text = decode_text(path.read_bytes())
        return tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)
    except OSError as error:
        raise EtudeError(f"{path}: {error.strerror}. Name a file such as .mcp.json.") from None
    except UnicodeDecodeError:
        raise EtudeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise EtudeError(f"{path} cannot be read: {error}. Correct that line.") from None


def _servers_in_settings(settings: object, place: str) -> list[Server]:
    tables = [settings.get(name) for name in TABLES] if isinstance(settings, Mapping) else []
    entries = next((table for table in tables if isinstance(table, Mapping)), {})
    servers = []
    for name, entry in entries.items():
        fields = entry if isinstance(entry, Mapping) else {}
        # Etude lends its own tools to its agent, without a server.
        if fields.get("disabled") is True or fields.get("enabled") is False or is_etude(entry):
            continue
        where = f"{place}: {name}"
        try:
            server = Server.model_validate({**fields, "name": name})
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise EtudeError(f"{where}: {field}: {first['msg']}. Correct that entry.") from None
        if not (server.command or server.url):
            raise EtudeError(f'{where} has no "command" and no "url". Give it one.')
        servers.append(_expand_variables(server, where))
    if not servers:
        raise EtudeError(
            f"{place} names no MCP server to take tools from. "
            'List them as {"mcpServers": {"shop": {"command": "python", "args": ["shop.py"]}}}.'
        )
    return servers


def _expand_variables(server: Server, where: str) -> Server:
    """Return the server with each `${NAME}` or `${NAME:-default}` filled from the environment."""

    def value_of(name: str, default: str | None = None) -> str:
        if default is None and name not in os.environ:
            raise EtudeError(f"{where} needs the environment variable {name}. Set it.")
        return os.environ.get(name) or default or ""

    def filled(text: str) -> str:
        return _VARIABLE.sub(lambda found: value_of(found[1], found[2]), text)

    env = {name: os.environ[name] for name in server.env_vars if name in os.environ}
    headers = {name: filled(value) for name, value in server.headers.items()}
    if server.bearer_token_env_var:
        headers["Authorization"] = f"Bearer {value_of(server.bearer_token_env_var)}"
    changes = {
        "command": filled(server.command),
        "args": list(map(filled, server.args)),
        "env": env | {name: filled(value) for name, value in server.env.items()},
        "cwd": server.cwd and filled(server.cwd),
        "url": filled(server.url),
        "headers": headers,
    }
    return server.model_copy(update=changes)
