"""Where a library is, and which library and project are meant when none is named."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from etude.errors import EtudeError
from etude.text.decoding import decode_text

DEFAULT = ".etude"
DATABASE = "etude.db"
SERVER_FILE = "etude.db.url"
"""In a working copy, in the database's place. It holds the server's URL, without a password."""

MALFORMED = (
    "The library's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with only libpq's options after it. "
    "In a password, write @ as %40, / as %2F, ? as %3F, & as %26, % as %25 and a space as %20."
)

# A Path has folded the two slashes into one. The last kind is libpq's other way to name a server.
_LIKE_A_URL = re.compile(r"\s*(\w[\w+]+://|postgres[\w+]*:[/\\]|(.* )?password=)", re.IGNORECASE)
_HOST = r"(?:\[[^\]@]*\]|[^:@/?,\[]*)(?::\d*)?"
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:@/?]*)(?::[^@/?]*)?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?(?P<query>[^@]*))?",
    re.IGNORECASE,
)
_ORIGIN = re.compile(r'^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(.*\S)', re.MULTILINE)
_ADDRESS = re.compile(r"(?:\w+://)?(?:[^@/]*@)?([\w.-]{3,})(?::\d+/|:|(?<=\w)/)(.+?)(?:\.git)?/?")


def is_url(location: str | os.PathLike[str]) -> bool:
    return bool(_LIKE_A_URL.match(os.fspath(location)))


def server_of(location: str | os.PathLike[str]) -> str | None:
    """Return the URL of the server that holds a library, or None if it is all in its folder."""
    url = os.fspath(location)
    if not is_url(url):
        folder = Path(url).expanduser()
        try:
            url = decode_text((folder / SERVER_FILE).read_bytes(), "replace")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        if (folder / DATABASE).exists() or not _URL.fullmatch(url.strip()):
            raise EtudeError(
                f"{folder / SERVER_FILE} should hold a server's URL, and have no {DATABASE} beside "
                "it. Correct it, or delete it to use this folder as a library of its own."
            )
        named = os.environ.get("ETUDE_LIBRARY", "")
        if _URL.fullmatch(named) and shown(named) == shown(url):  # It may add the password.
            url = named
    return f"postgresql://{_parts(url).string.partition('://')[2]}"


def shown(location: str | os.PathLike[str]) -> str:
    """Return a location without its password, for a message or a file."""
    if not is_url(location):
        return os.fspath(location)
    user, place, query = _parts(os.fspath(location)).group("user", "place", "query")
    pairs = (pair.partition("=") for pair in (query or "").split("&"))
    kept = [
        "".join(p) for p in pairs if p[1] and not re.search("pass(?!file)|secret", unquote(p[0]))
    ]
    login = f"{user}@" if user else ""
    options = f"?{'&'.join(kept)}" if kept else ""
    return f"postgresql://{login}{place}{options}"


def resolved(location: str | os.PathLike[str]) -> str:
    """Return a location that means the same from any current folder."""
    return os.fspath(location if is_url(location) else Path(location).expanduser().resolve())


def default_workdir(location: str | os.PathLike[str]) -> str | None:
    if not is_url(location):
        return None
    return os.environ.get("ETUDE_WORKDIR") or None


def working_folder(location: str, otherwise: str | None = None) -> str:
    """Return a library's folder or, for a URL, the working copy's, which hooks need."""
    if not is_url(location):
        return location
    return default_workdir(location) or otherwise or _nearest()


def default_library() -> str:
    return os.environ.get("ETUDE_LIBRARY") or _nearest()


def _nearest() -> str:
    """Return the nearest library in this repository, so that subfolders and worktrees share one."""
    here = Path.cwd()
    folders = [*up_to_root(here), *up_to_root(in_main_checkout(here))]
    nearest = next((path for path in folders if (path / DEFAULT).is_dir()), here)
    return os.path.relpath(nearest / DEFAULT)


def up_to_root(folder: Path) -> list[Path]:
    """Return a folder and those around it in its git repository, nearest first."""
    folders = [folder, *folder.parents]
    root = next((at for at, path in enumerate(folders) if (path / ".git").exists()), 0)
    return folders[: root + 1]


def project_among(known: Collection[str | None], *starts: Path) -> dict[str, str]:
    """Return, as a scope, the nearest known project that one of these folders is in.

    Failing that, it is the same place in another worktree or clone of the repository.
    """
    folders = [folder for start in starts for folder in up_to_root(start.resolve())]
    if own := next((folder for folder in folders if str(folder) in known), None):
        return {"project": str(own)}
    projects = {place_in_repository(Path(label)): label for label in sorted(filter(None, known))}
    places = filter(None, map(place_in_repository, folders))
    return next(({"project": projects[place]} for place in places if place in projects), {})


def place_in_repository(folder: Path) -> tuple[str, Path] | None:
    """Return what is equal for one folder in all worktrees and clones, if it is in a repository.

    A repository is known by the address of its `origin`, and without one by its folder.
    """
    if not folder.is_absolute():
        return None
    folder = in_main_checkout(folder)
    root = up_to_root(folder)[-1]
    if not (shared := _git_folder(root)):
        return None
    found = _ORIGIN.search(_read(shared / "config"))
    if not found:
        return str(root), folder.relative_to(root)
    if address := _ADDRESS.fullmatch(found[1]):
        return f"{address[1]}/{address[2]}".lower(), folder.relative_to(root)
    return str((root / found[1]).resolve()), folder.relative_to(root)


def in_main_checkout(folder: Path) -> Path:
    """Return the place in the repository's main checkout of a folder that is in a worktree."""
    root = up_to_root(folder)[-1]
    shared = _git_folder(root)
    if shared and shared.name == ".git" and shared.parent != root:
        return shared.parent / folder.relative_to(root)
    # Claude Code's own worktrees are often gone by the time that a transcript is read.
    return Path(re.sub(r"/\.claude/worktrees/[^/]+", "", str(folder)))


def _git_folder(root: Path) -> Path | None:
    """Return the folder that a checkout shares with its worktrees. Running git is too slow."""
    if (root / ".git").is_dir():
        return root / ".git"
    if not (link := _read(root / ".git")).startswith("gitdir:"):
        return None
    own = root / link.removeprefix("gitdir:").strip()
    return (own / _read(own / "commondir").strip()).resolve()


def _read(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), "replace")
    except (OSError, ValueError):
        return ""


def _parts(url: str) -> re.Match[str]:
    """Parse a URL. An ambiguous one is refused, or part of its password might be shown."""
    if found := _URL.fullmatch(url.strip()):
        return found
    raise EtudeError(MALFORMED)
