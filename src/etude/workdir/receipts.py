"""The note that an export leaves in each folder, to know it later for Etude's, and for unedited."""

import hashlib
import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from etude.errors import EtudeError
from etude.skills.folder import EXPORT_FILE, Contents, read_contents

MAX_BYTES = 4096


class ExportReceipt(BaseModel):
    library: str
    """From `library_mark`."""
    source: str
    """The digest of the version that was exported."""
    digest: str
    """The `files_digest` of what was written."""

    @property
    def content(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()

    def is_edited(self, folder: Path) -> bool:
        try:
            return files_digest(read_contents(folder)) != self.digest
        except EtudeError:
            return True


def read_receipt(folder: Path) -> ExportReceipt | None:
    path = folder / EXPORT_FILE
    if folder.is_symlink() or path.is_symlink() or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            return ExportReceipt.model_validate_json(file.read(MAX_BYTES))
    except ValidationError:
        return None


def library_mark(library: Path, folder: Path) -> str:
    """Return a hash of the way from an export to its library, which is the same in every clone."""
    way = Path(os.path.relpath(library.resolve(), folder.resolve())).as_posix()
    return hashlib.sha256(os.fsencode(way)).hexdigest()[:16]


def files_digest(contents: Contents) -> str:
    """Return a digest without executable bits, which some file systems and archives lose."""
    return Contents(contents.files).digest
