"""Running git: to fetch skills from a URL, and to merge two edits of a text.

No shell is involved, and whatever a person or a repository supplies comes after `--`.
"""

import os
import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from urllib.parse import unquote

from etude.errors import EtudeError
from etude.skills.standard import check_path

MAX_SECONDS = 300
PROTOCOLS = ("https", "http", "ssh", "git", "file")
"""The others name a program for git to run."""

_MAX_CONFLICTS = 127  # `git merge-file` exits with their number, and with more for an error
_WEB_PAGE = re.compile(
    r"(?P<url>https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/(?P<ref>[^/]+)(?P<folder>/[^?]*)?"
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_REF = re.compile(r"(\w[\w./+@-]*)?")
# Git sets these for its hooks, and they would turn a command on the person's own repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


@dataclass(frozen=True)
class GitSource:
    """A folder of a repository, written `URL#REF:FOLDER`. Both parts after the URL are optional."""

    url: str
    ref: str = ""
    folder: str = ""

    @property
    def location(self) -> str:
        """The source as it is stored and shown, which is without credentials."""
        folder = f":{self.folder}" if self.folder else ""
        fragment = f"#{self.ref}{folder}" if self.ref or folder else ""
        return _without_credentials(self.url.partition("?")[0]) + fragment


@dataclass(frozen=True)
class Fetched:
    """The files of one commit, in a temporary folder."""

    source: GitSource
    root: Path
    commit: str

    def folder(self) -> Path:
        """Return the folder that the source names. Raises EtudeError if the commit lacks it."""
        folder = self.root / self.source.folder
        if not (folder.exists() and folder.resolve().is_relative_to(self.root)):
            raise EtudeError(f"{self.source.location}: the repository holds no such folder.")
        return folder

    def location_of(self, folder: Path) -> str:
        return replace(self.source, folder="/".join(folder.relative_to(self.root).parts)).location


class Fetcher:
    """Fetches each ref of a repository once, into a folder that the caller removes."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch.resolve()
        self._fetched: dict[GitSource, Fetched | EtudeError] = {}

    def fetch(self, source: GitSource) -> Fetched:
        """Return the source's newest commit, without submodules. Raises EtudeError."""
        whole = replace(source, folder="")
        if whole not in self._fetched:
            try:
                self._fetched[whole] = self._fetch(whole)
            except EtudeError as error:
                self._fetched[whole] = error
        if isinstance(found := self._fetched[whole], EtudeError):
            raise found
        return replace(found, source=source)

    def _fetch(self, source: GitSource) -> Fetched:
        place = Path(mkdtemp(dir=self._scratch))
        # A skill at the root takes the repository's name. Git's own files lie outside its reach.
        name = re.split("[/:]", replace(source, ref="").location.removesuffix("/.git"))[-1]
        root = place / "files" / check_path(unquote(name).removesuffix(".git"))
        root.mkdir(parents=True)
        tree = (f"--git-dir={place / 'git'}", f"--work-tree={root}")
        settings = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.autocrlf=false")
        for step in (
            ("init", "--quiet", "--template="),
            ("fetch", "--depth=1", "--no-tags", "--quiet", "--", source.url, source.ref or "HEAD"),
            ("checkout", "--quiet", "--no-recurse-submodules", "FETCH_HEAD"),
            ("rev-parse", "HEAD"),
        ):
            if (done := _git(*tree, *settings, *step)).returncode:
                cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
                cause = _without_credentials(cause).removeprefix("fatal: ").rstrip(".")
                raise EtudeError(
                    f"{source.location} cannot be fetched: {cause}. "
                    "Check the URL, and that `git clone` can read it without asking for a password."
                )
        return Fetched(source, root, done.stdout.decode().strip())


def parse_source(text: str) -> GitSource:
    """Return the source that a git URL names, or the address of a folder's page on a forge."""
    url, _, fragment = text.strip().partition("#")
    ref, _, folder = fragment.partition(":")
    if page := _WEB_PAGE.match(url):
        url, ref, folder = page["url"], page["ref"], unquote(page["folder"] or "")
    source = GitSource(url.rstrip("/"), ref, folder.strip("/"))
    scheme, has_scheme, _ = url.partition("://")
    if has_scheme and scheme not in PROTOCOLS:
        raise EtudeError(f"{source.location} is no git URL. Use one of {', '.join(PROTOCOLS)}.")
    if re.search(r"(^|://|@)-", url) or not url.isprintable() or not _REF.fullmatch(ref):
        raise EtudeError(f"{source.location!r} is no git URL. Write URL or URL#BRANCH:FOLDER.")
    if source.folder:
        check_path(source.folder)
    return source


def merge_text(base: bytes, ours: bytes, theirs: bytes, winner: str | None) -> tuple[bytes, bool]:
    """Return the three-way merge, and whether it is clean.

    Conflicts are marked as git marks them, unless the `winner` is "ours" or "theirs".
    """
    with TemporaryDirectory() as scratch:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for side, text in sides.items():
            Path(scratch, side).write_bytes(text)
        options = [f"--{winner}"] if winner else []
        done = _git("-C", scratch, "merge-file", "--stdout", *options, "--", *sides)
    if not 0 <= done.returncode <= _MAX_CONFLICTS:
        raise EtudeError(f"git cannot merge: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout, done.returncode == 0


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    inherited = {
        name: text for name, text in os.environ.items() if name not in _REPOSITORY_VARIABLES
    }
    allowed = {"GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS), "GIT_TERMINAL_PROMPT": "0"}
    try:
        return subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=inherited | allowed,
            timeout=MAX_SECONDS,
        )
    except FileNotFoundError:
        raise EtudeError("Fetching a URL or merging two edits needs git. Install it.") from None
    except subprocess.TimeoutExpired:
        raise EtudeError(
            f"git passed the limit of {MAX_SECONDS} seconds. Clone it yourself, and add the folder."
        ) from None


def _without_credentials(text: str) -> str:
    """Return it without passwords and tokens. The user's name stays for ssh, which needs it."""

    def kept(found: re.Match[str]) -> str:
        is_ssh = text[: found.start()].endswith("ssh://")
        return re.sub(":.*", "@", found[0]) if is_ssh else ""

    return _CREDENTIALS.sub(kept, text)
