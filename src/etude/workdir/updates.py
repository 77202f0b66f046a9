"""What an added folder means for the skill of its name: an update to merge, or a namesake.

An update is a three-way merge. Its base is what the origin held last time, so whatever the library
has changed since is a person's edit, and is kept.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.skills.clients import client_project
from etude.skills.folder import Contents, as_skill, read_as
from etude.skills.front_matter import parse_front_matter
from etude.skills.origin import Origin, is_git_url
from etude.skills.sanitise import disarm, strict
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE
from etude.store.transaction import Transaction
from etude.store.versions import Head
from etude.text.tokens import words
from etude.workdir.receipts import ExportReceipt, files_digest
from etude.workdir.sources import FoundFolder
from etude.workdir.three_way import Side, merge_folders

RESEMBLANCE = 0.4
"""Texts that share so many of their pairs of words (shingles) are versions of one skill."""


@dataclass(frozen=True)
class SkillUpdate:
    incoming: Skill
    result: Skill
    """What is to be in use."""
    origin: Origin | None
    """What to remember. With None, the skill keeps the origin that it has."""
    notes: list[str] = field(default_factory=list)


class UpdatePlanner:
    """Works out the update of one stored skill from one folder. It changes nothing."""

    def __init__(
        self, db: Transaction, library: Path, head: Head, found: FoundFolder, prefer: Side | None
    ) -> None:
        self._db, self._library, self._found, self._prefer = db, library, found, prefer
        self._name, self._current = head.name, db.skills.find(head.name)
        self._history = db.versions.history(head.name)
        self._known = db.versions.origins([head.name]).get(head.name)
        self._is_learners = self._current.author != PERSON and not head.held

    def from_export(self, incoming: Skill, receipt: ExportReceipt) -> SkillUpdate:
        """Return the update from an edited export, whose base is what was exported."""
        base = None
        if source := self._version(receipt.source):
            base = _contents(source)
            for is_held in (False, True):
                written, _ = strict(source, self._found.folder.name, is_held)
                if files_digest(written) == receipt.digest:
                    base = written
        return self._merged(incoming, base, None)

    def from_folder(self, incoming: Skill, scope: Scope) -> SkillUpdate:
        """Return the update. Raises EtudeError for a namesake or a conflict, unless preferred."""
        known, origin = self._known, self._found.origin
        if known and origin and known.location == origin.location:
            base = self._base(incoming)
            if base and base.digest == incoming.digest:  # A new commit alone is not worth a change.
                origin = known
            return self._merged(incoming, base, origin)
        is_copy = self._version(incoming.digest) is not None
        is_rival = known is not None and not known.is_gone(self._library)
        if origin is None or (is_copy and is_rival and not self._takes_over(known)):
            return SkillUpdate(incoming, self._current, None)
        is_alike = is_copy or self._is_alike(incoming)
        # Where both folders exist, likeness alone may only mean that they share a template.
        is_described = incoming.description == self._current.description
        is_successor = is_described and scope in ({}, self._current.scope) if is_rival else is_alike
        if not (is_copy or is_successor):
            if self._prefer == "mine":
                return SkillUpdate(
                    incoming, self._current, None, ["kept yours, and not its namesake"]
                )
            if self._prefer is None:
                raise self._namesake_error()
        if not is_alike:
            replaced = f"replaced another skill, which is still version {self._current.version}"
            return SkillUpdate(incoming, incoming, origin, [replaced])
        update = self._merged(incoming, self._base(incoming), origin)
        if known:
            update.notes.append(f"now comes from {origin.location}, and not {known.location}")
        return update

    def _merged(self, incoming: Skill, base: Contents | None, origin: Origin | None) -> SkillUpdate:
        current = self._current
        if incoming.digest == current.digest:
            return SkillUpdate(incoming, current, origin)
        if base and base.digest == incoming.digest:
            return SkillUpdate(incoming, current, origin, ["kept your edits; nothing is new"])
        # The result is a person's, so it must not carry what a learner's version would run.
        mine = _contents(disarm(current)[0] if self._is_learners else current)
        if (base is None and self._is_learners) or (base and base.digest == mine.digest):
            return SkillUpdate(incoming, incoming, origin)
        sides = base or Contents({}), mine, _contents(incoming)
        merged = merge_folders(*sides, self._prefer or "mine")
        if merged.conflicts and self._prefer is None:
            raise self._conflict_error(merged.conflicts, has_base=base is not None)
        try:
            result, _ = as_skill(self._name, merged.contents, Path(self._name))
        except EtudeError as error:
            raise EtudeError(
                f"{self._found.shown} cannot be merged with your edits, so nothing was changed. "
                f"Together they would have this fault: {error}"
            ) from None
        notes = ["merged with your edits"]
        if merged.conflicts:
            side = "yours" if self._prefer == "mine" else "theirs"
            notes = [f"merged, with {side} where both changed"]
        return SkillUpdate(incoming, result, origin, notes)

    def _base(self, incoming: Skill) -> Contents | None:
        """Return what the skill's origin held when it was last taken in, if that is known."""
        if self._known and (stored := self._version(self._known.base)):
            return _contents(stored)
        if self._found.earlier:
            with suppress(EtudeError):
                return read_as(self._name, self._found.earlier)
        added = next((entry.digest for entry in self._history if entry.via == "add"), None)
        stored = self._version(incoming.digest if self._known or not added else added)
        return _contents(stored) if stored else None

    def _version(self, digest: str | None) -> Skill | None:
        for entry in self._history:
            if entry.digest == digest:
                return self._db.skills.find_version(self._name, entry.version)
        return None

    def _takes_over(self, known: Origin | None) -> bool:
        """Return whether a copy becomes the origin: if asked, or to adopt a client's folder."""
        is_adopted = client_project(self._found.folder) is not None
        is_fetched = known is not None and is_git_url(known.location)
        return self._prefer == "theirs" or (is_adopted and not is_fetched)

    def _is_alike(self, incoming: Skill) -> bool:
        """Return whether it has the description, or much of the text, of the stored skill."""
        added = [self._version(entry.digest) for entry in self._history if entry.via == "add"]
        new = _shingles(incoming)
        for other in filter(None, [self._current, *added[:1]]):
            old = _shingles(other)
            is_described = other.description == incoming.description
            if is_described or len(old & new) >= RESEMBLANCE * len(old | new):
                return True
        return False

    def _namesake_error(self) -> EtudeError:
        source = f", from {self._known.location}" if self._known else ""
        return EtudeError(
            f"{self._found.shown} was not added: the library has another skill named "
            f"{self._name}{source}. To keep both, add this one by itself with `--as NEW-NAME`. "
            "To put it in that one's place, use `--prefer theirs`."
        )

    def _conflict_error(self, conflicts: list[str], has_base: bool) -> EtudeError:
        cause = (
            f"conflicts with your edits of {self._name}"
            if has_base
            else f"differs from {self._name}, and nothing records which side changed"
        )
        return EtudeError(
            f"{self._found.shown} {cause}: {'; '.join(conflicts)}. That skill is as it was. "
            "Make the lines agree, or settle them with `--prefer mine` or `--prefer theirs`."
        )


def _contents(skill: Skill) -> Contents:
    return Contents(skill.files, skill.executables)


def _shingles(skill: Skill) -> set[tuple[str, str]]:
    body = parse_front_matter(skill.files[MAIN_FILE], skill.name).body
    return set(pairwise(words(f"{skill.description}\n{body}")))
