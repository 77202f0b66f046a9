"""An opened library: the parts that every use case works with."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from etude.agent.solver import Solver
from etude.curate.callers import retest_callers
from etude.curate.forget import apply_retention
from etude.curate.upgrade import upgrade_pipelines
from etude.episodes.reader import Location
from etude.errors import EtudeError
from etude.library.coding.brief import prepare_cues
from etude.lifecycle.controls import LiveControls
from etude.lifecycle.edits import as_seen, warn_of_drift
from etude.llm.models import NO_MODEL, Models
from etude.location import default_library, default_workdir, shown
from etude.settings import split_globs
from etude.store.database import Store, library_exists
from etude.store.transaction import Transaction
from etude.workdir.copies import throwaway_copy
from etude.workdir.working_copy import changing_skills, sync

if TYPE_CHECKING:
    from etude.strategies.advisor import Advisor

__all__ = ["NO_MODEL", "OpenLibrary", "Seen", "open_existing", "open_for_run"]


class Seen(NamedTuple):
    """A version of a skill, with the digest of all that a person was shown of it."""

    name: str
    version: int
    view: str


class OpenLibrary:
    """A library's store, policy, models and solver. Opening one makes it if need be.

    It also brings the library up to date: people's edits, retention, old pipelines and callers.
    """

    def __init__(
        self,
        location: Location | None = None,
        model: str | None = None,
        read_only: Iterable[str] | None = None,
        may_write: Iterable[str] | None = None,
        *,
        workdir: Location | None = None,
    ) -> None:
        location = location or default_library()
        self.store = Store(location, workdir=workdir or default_workdir(location))
        self.controls = LiveControls(
            self.store,
            None if read_only is None else split_globs(read_only),
            None if may_write is None else split_globs(may_write),
        )
        self.policy = self.controls.rules.policy
        """As of the last `sync`, for learning and showing. A write goes by `controls`."""
        self.model_name = model
        self.models = Models(self.store, model).steered(lambda asked: self.advisor.steer(asked))
        self.solver = Solver(self.store, self.controls, self.models)
        self.sync()
        apply_retention(self.store, self.policy)
        upgrade_pipelines(self.store, self.policy)
        self.retest_callers()

    @cached_property
    def advisor(self) -> "Advisor":
        from etude.strategies.advisor import Advisor  # numpy is slow to import

        return Advisor(self.store, self.models)

    @property
    def name(self) -> str:
        """The library's folder, or its URL without the password."""
        return self.store.name if self.store.url else self.store.folder.as_posix()

    def sync(self) -> None:
        """Take in people's edits of `skills/` and the settings, and write out changed skills."""
        self.policy = self.controls.read().policy
        before = self.store.skills.revision()
        sync(self.store)
        if self.store.skills.revision() != before:
            warn_of_drift(self.store, before, self.policy)

    def retest_callers(self) -> dict[str, list[str]]:
        """Test each program whose callees changed, and return the faults by its name."""
        return retest_callers(self.store, self.policy)

    @contextmanager
    def changing_skills(self, seen: Seen | None = None) -> Iterator[Transaction]:
        """Open the transaction for a change to skills. Afterwards, sync and retest callers.

        With `seen`, it is refused if that skill has changed since the person looked. An EtudeError
        always means that nothing was changed, so a retest that fails is only a warning.
        """
        # Opening the library has looked at every folder, so only those to be written are synced.
        change = as_seen(self.store, *seen) if seen else changing_skills(self.store, only=())
        with change as db:
            yield db
        prepare_cues(self.store)
        try:
            self.retest_callers()
        except EtudeError as error:
            self.store.warn(f"The change is stored, but its callers are not tested yet: {error}")


def open_existing(
    location: str,
    model: str | None = None,
    read_only: Iterable[str] | None = None,
    may_write: Iterable[str] | None = None,
) -> OpenLibrary:
    """Return a library that exists. A command that only looks must leave no folder behind."""
    if not library_exists(location):
        raise EtudeError(
            f"There is no library at {shown(location)}. "
            "Make one with `etude learn LOG` or `etude add FOLDER`, or name one with --library."
        )
    return OpenLibrary(location, model, read_only, may_write)


@contextmanager
def open_for_run(
    location: str,
    model: str | None,
    read_only: Iterable[str] | None = None,
    may_write: Iterable[str] | None = None,
    *,
    is_dry: bool,
) -> Iterator[OpenLibrary]:
    """Open the library or, for a dry run, a copy that is thrown away afterwards."""
    with throwaway_copy(location) if is_dry else nullcontext(location) as place:
        yield OpenLibrary(place, model, read_only, may_write)
