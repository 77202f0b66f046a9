"""A skill's folder on disk, read within limits and replaced whole."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from etude.errors import EtudeError
from etude.skills import program
from etude.skills.front_matter import parse_front_matter, with_name
from etude.skills.skill import PERSON, Form, Skill, content_digest
from etude.skills.standard import MAIN_FILE, check_path, faults

MAX_ENTRIES = 5_000
MAX_BYTES = 100_000_000
MAX_MAIN_BYTES = 2_000_000

RECORD_FILE = ".etude.json"
EXPORT_FILE = ".etude-export.json"
FORM_FILES: Mapping[str, Form] = {
    "pipeline.json": "pipeline",
    program.FILE_NAME: "program",
    "strategy.json": "strategy",
    "workflow.json": "workflow",
}
OWN_FILES = frozenset({RECORD_FILE, EXPORT_FILE})

is_litter = re.compile(
    r"\.git|__pycache__|\.DS_Store|Thumbs\.db|\._.+|\..+\.sw[a-px]|.+~|\.#.+|#.+#"
).fullmatch
"""What git, Python, file browsers and editors leave about. Opening a skill is no edit of it."""


@dataclass(frozen=True)
class Contents:
    files: Mapping[str, bytes]
    executables: frozenset[str] = frozenset()

    @property
    def digest(self) -> str:
        return content_digest(self.files, self.executables)

    def named(self, name: str) -> "Contents":
        """Return the same files, with this `name` in `SKILL.md`."""
        if MAIN_FILE not in self.files:
            return self
        files = {**self.files, MAIN_FILE: with_name(self.files[MAIN_FILE], name)}
        return Contents(files, self.executables)


def read_contents(folder: Path) -> Contents:
    """Return the files in a skill's folder.

    Raises EtudeError for a folder that is past the limits, or links to what is outside it.
    """
    files, executables, size = {}, set(), 0
    try:
        for path, status in _walk(folder):
            if (size := size + status.st_size) > MAX_BYTES:
                raise _too_large(folder / path)
            if path.rpartition("/")[2] not in OWN_FILES:
                files[path] = (folder / path).read_bytes()
                if status.st_mode & stat.S_IXUSR and os.name != "nt":
                    executables.add(path)
    except OSError as error:
        raise EtudeError(f"{error.filename} cannot be read: {error.strerror}.") from None
    if spellings := [path for path in files if path.lower() == MAIN_FILE.lower()]:
        main = MAIN_FILE if MAIN_FILE in files else spellings[0]
        files[MAIN_FILE] = files.pop(main)
        # Some file systems call every file executable, and that is no edit of a learned skill.
        executables -= {main, *FORM_FILES}
    return Contents(files, frozenset(executables))


def read_as(name: str, folder: Path) -> Contents:
    """Return a folder's files as those of the skill `name`, which may not be the folder's own."""
    contents = read_contents(folder)
    return contents if name == folder.resolve().name else contents.named(name)


def as_skill(
    name: str, contents: Contents, place: Path, *, was_stored: bool = False
) -> tuple[Skill, list[str]]:
    """Return a person's skill of these files and its `faults`, or raise EtudeError.

    A pipeline that a library has stored is only parsed, since an older Etude checked less.
    """
    check_name(name)
    _check_files(contents.files, place)
    main = place / MAIN_FILE
    document = parse_front_matter(contents.files[MAIN_FILE], str(main))
    if not document.description:
        raise EtudeError(f"{main} is empty. Give it a description and instructions.")
    form = _validated_form(name, contents.files, place, was_stored)
    skill = Skill(
        name, document.description, form, contents.files, PERSON, executables=contents.executables
    )
    return skill, faults(name, document)


def check_name(name: str) -> None:
    """Raise EtudeError unless the name can be that of a folder in the working copy."""
    if "/" in check_path(name) or name.startswith(".") or is_litter(name):
        raise EtudeError(f"{name!r} cannot name a skill. Use a name such as refund-order.")


def stamp(folder: Path) -> str:
    """Return a fingerprint that changes when anything in the folder does, for a `stat` a file."""
    seen: list[object] = []
    try:
        for path, status in _walk(folder):
            seen.append(
                (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_mode)
            )
    except (EtudeError, OSError) as error:
        seen.append(str(error))
    return hashlib.sha256(ascii(seen).encode()).hexdigest()[:32]


def replace_folder(folder: Path, contents: Contents | None, scratch: Path) -> None:
    """Write or remove a folder by renaming, so that nobody sees it half done.

    `scratch` is a folder beside it, for one writer at a time. After an error or a kill it may hold
    the only copy of the old folder, so only `clear_scratch` may remove it.
    """
    new, old = scratch / "new" / folder.name, scratch / "old" / folder.name
    if contents:
        for path, content in contents.files.items():
            _write_file(new / check_path(path), content, path in contents.executables)
    if existed := folder.exists():
        if contents and (repository := folder / ".git").exists():
            if repository.is_dir():
                shutil.copytree(repository, new / ".git")
            else:
                shutil.copy(repository, new / ".git")
        old.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(old)
    if contents:
        new.rename(folder)
    if existed:
        shutil.rmtree(old)


def update_folder(folder: Path, old: Contents, new: Contents) -> None:
    """Write only the files that differ, so that a person's links and stray files stay."""
    for path in old.files.keys() - new.files.keys():
        (folder / path).unlink(missing_ok=True)
        for parent in Path(path).parents[:-1]:
            with suppress(OSError):  # It holds something else.
                (folder / parent).rmdir()
    # Links come last: one that leads to a changed file may need no change of its own.
    for path in sorted(new.files, key=lambda path: (folder / path).is_symlink()):
        file, content = folder / check_path(path), new.files[path]
        is_runnable = path in new.executables
        has_mode = (path in old.executables) == is_runnable
        if not (has_mode and file.is_file() and file.read_bytes() == content):
            draft = file.with_name(f"{file.name}.etude~")
            draft.unlink(missing_ok=True)
            _write_file(draft, content, is_runnable)
            draft.replace(file)


def clear_scratch(scratch: Path) -> None:
    """Remove the scratch folder of `replace_folder`.

    A folder that was moved away, and whose successor never took its place, is put back first.
    """
    with suppress(OSError):  # Whoever writes there next says what is wrong
        for old in list(scratch.glob("old/*")):
            folder = scratch.with_name(old.name)
            if (scratch / "new" / old.name).exists() and not os.path.lexists(folder):
                old.rename(folder)
        shutil.rmtree(scratch)


def _write_file(file: Path, content: bytes, is_runnable: bool) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    if is_runnable:
        mode = file.stat().st_mode
        file.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each file's path in the folder, and its status. Links that stay inside are followed."""
    pending, count = [""], 0
    while pending:
        prefix = pending.pop()
        with os.scandir(f"{folder}/{prefix}") as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if (count := count + len(entries)) > MAX_ENTRIES:
            raise _too_many(folder)
        for entry in entries:
            if is_litter(entry.name):
                continue
            path = prefix + entry.name
            if entry.is_symlink():
                _check_link(Path(entry.path), folder)
            if entry.is_dir():
                pending.append(f"{_check_path_in(path, folder)}/")
            elif entry.is_file():
                yield path, entry.stat()
            else:
                raise EtudeError(f"{entry.path} is neither a file nor a folder. Remove it.")


def _check_link(link: Path, folder: Path) -> None:
    target = Path(os.path.realpath(link))
    if not target.is_relative_to(folder.resolve()):
        raise EtudeError(f"{link} is a link that leaves the skill's folder. Put a copy there.")
    if ".git" in target.relative_to(folder.resolve()).parts:  # whose settings may hold a token
        raise EtudeError(f"{link} is a link that leaves the skill's files for git's. Remove it.")
    if not target.exists() or link.parent.resolve().is_relative_to(target):
        raise EtudeError(f"{link} is a link that leads nowhere, or in a circle. Remove it.")


def _check_path_in(path: str, place: Path) -> str:
    try:
        return check_path(path)
    except EtudeError as error:
        raise EtudeError(f"{place}: {error}") from None


def _check_files(files: Mapping[str, bytes], place: Path) -> None:
    """Raise EtudeError unless the files can be written as a folder and read back the same."""
    if MAIN_FILE not in files:
        raise EtudeError(f"{place} has no {MAIN_FILE}. Write one, or move the folder away.")
    if len(files[MAIN_FILE]) > MAX_MAIN_BYTES:
        raise EtudeError(
            f"{place / MAIN_FILE} is over the limit of {MAX_MAIN_BYTES // 10**6} MB. "
            "Move the long parts into files beside it."
        )
    if sum(map(len, files.values())) > MAX_BYTES:
        raise _too_large(place)
    folders: set[str] = set()
    for path in files:
        parts = _check_path_in(path, place).split("/")
        if any(part in OWN_FILES or is_litter(part) for part in parts):
            raise EtudeError(f"{place / path}: that name is reserved. Choose another.")
        folders.update("/".join(parts[:end]) for end in range(1, len(parts)))
    if len(files) + len(folders) >= MAX_ENTRIES:
        raise _too_many(place)
    if both := folders.intersection(files):
        raise EtudeError(f"{place / min(both)} is both a file and a folder. Rename one.")


def _validated_form(name: str, files: Mapping[str, bytes], place: Path, was_stored: bool) -> Form:
    """Return the form that the files give a skill. Raises EtudeError if its file is not valid."""
    found = [path for path in FORM_FILES if path in files]
    if program.FILE_NAME in found and program.is_script(files[program.FILE_NAME], name):
        found.remove(program.FILE_NAME)
    if not found:
        return "guide"
    if len(found) > 1:
        raise EtudeError(f"{place} has both {' and '.join(found)}. Make two skills of it.")
    path, form = found[0], FORM_FILES[found[0]]
    if form == "pipeline":
        from etude.skills.pipeline import parse_pipeline
        from etude.skills.pipeline_faults import check_pipeline

        pipeline = parse_pipeline(files[path], str(place / path))
        if not was_stored:
            check_pipeline(pipeline, str(place / path))
    elif form == "program":
        program.parse_program(files[path], name, str(place / path))
    elif form == "workflow":
        from etude.skills.workflow import parse_workflow

        parse_workflow(files[path], str(place / path))
    else:
        from etude.skills.strategy import parse_strategy

        parse_strategy(files[path], str(place / path))
    return form


def _too_large(place: Path) -> EtudeError:
    limit = f"{MAX_BYTES // 10**6} MB"
    return EtudeError(f"{place} takes the skill over the limit of {limit}. Keep data elsewhere.")


def _too_many(place: Path) -> EtudeError:
    limit = f"{MAX_ENTRIES:,} files and folders"
    return EtudeError(f"{place} reaches the limit of {limit}. Keep data and packages elsewhere.")
