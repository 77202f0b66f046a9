"""Whether Etude may make a write at this moment: the pause, `may_write` and the limits.

Every write passes `Controls.admit`. Those that a client makes for Etude come from
`ActivePipelines.permitted`, and those that Etude makes itself from `CallExecutor`.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from etude.episodes.episode import Call
from etude.errors import EtudeError, Unavailable
from etude.runtime.causes import Cause
from etude.runtime.stepper import HandBack
from etude.store.database import Store
from etude.tools.limits import Limits, breach, per_hour
from etude.tools.policy import Policy

COUNT_WAIT_SECONDS = 0.5
"""For the library's lock, in a turn. A client is waiting, and the model can make the write."""

Globs = tuple[str, ...]


@dataclass(frozen=True)
class Rules:
    """What holds at one moment."""

    policy: Policy
    limits: Limits = field(default_factory=dict)
    audit: float = 0
    stop: HandBack | None = None
    """Why nothing may be done at all."""
    in_file: Globs = ()
    """`may_write` as the settings have it, whatever the program was given in its place."""
    once_in_file: Globs = ()
    """Each glob that has been there since the library was opened."""

    def hold(
        self, write: Call, tools: Collection[str], is_confirmed: bool = False
    ) -> HandBack | None:
        """Return why `may_write` or a limit on an argument holds a write back, or None."""
        if reason := breach(self.limits, write, tools):
            return _final(reason, Cause.PAST_A_LIMIT)
        if is_confirmed:
            return None
        if not self.policy.allows(write.name):
            reason = f"{write.name} is a write, and may_write does not name it"
            return _final(reason, Cause.WRITE_NOT_ALLOWED)
        was_named = Policy(may_write=self.once_in_file).allows(write.name)
        if was_named and not Policy(may_write=self.in_file).allows(write.name):
            return _final(f"{write.name} was taken out of may_write", Cause.WRITE_NOT_ALLOWED)
        return None


class Controls:
    """A policy that never changes, for tools that are not real, as in practice or a trial."""

    def __init__(self, policy: Policy) -> None:
        self.rules = Rules(policy)
        """As they were last read."""

    def read(self) -> Rules:
        """Return the rules as they are now."""
        return self.rules

    def admit(
        self,
        write: Call,
        tools: Collection[str],
        *,
        is_confirmed: bool = False,
        in_a_turn: bool = False,
        key: str | None = None,
    ) -> HandBack | None:
        """Return why a write may not be made now. With None it may, and it has been counted.

        A person's confirmation stands in for `may_write`, and for nothing else. A write `in_a_turn`
        is for a client to make, which is waiting. Those with one `key` are retries, and count once.
        """
        rules = self.read()
        hold = rules.stop or rules.hold(write, tools, is_confirmed)
        return hold or self._count(write, key, rules, in_a_turn)

    def _count(
        self, write: Call, key: str | None, rules: Rules, in_a_turn: bool
    ) -> HandBack | None:
        return None


class LiveControls(Controls):
    """A library's rules, read afresh each time, so that a change reaches every process at once.

    `read_only` and `may_write`, if given, stand in for the settings' lists. Even so, a tool that is
    taken out of the settings' `may_write` is stopped.
    """

    def __init__(self, store: Store, read_only: Globs | None, may_write: Globs | None) -> None:
        self._store, self.given = store, (read_only, may_write)
        self._once_in_file: dict[str, None] = {}
        self.rules = self._from_settings()

    def read(self) -> Rules:
        with self._store.reading() as db:
            is_paused = db.controls.paused_at() is not None
            problem = self._store.reload_settings(db)
        rules = self._from_settings()
        if problem:
            self._store.warn(f"Etude makes no write and no turn until this is mended: {problem}")
            reason = f"the settings cannot be read: {problem.rstrip('.')}"
            rules = replace(rules, stop=_final(reason, Cause.BROKEN_SETTINGS))
        if is_paused:
            reason = "the library is paused, until `etude resume`"
            rules = replace(rules, stop=_final(reason, Cause.PAUSED))
        self.rules = rules
        return rules

    def _from_settings(self) -> Rules:
        settings, (read_only, may_write) = self._store.settings, self.given
        self._once_in_file.update(dict.fromkeys(settings.may_write))
        policy = Policy(
            settings.read_only if read_only is None else read_only,
            settings.may_write if may_write is None else may_write,
        )
        return Rules(
            policy,
            settings.limits,
            settings.audit,
            in_file=settings.may_write,
            once_in_file=tuple(self._once_in_file),
        )

    def _count(
        self, write: Call, key: str | None, rules: Rules, in_a_turn: bool
    ) -> HandBack | None:
        """Count a write against its hourly limit, in one transaction so that no two can race."""
        if (most := per_hour(rules.limits, write.name)) is None:
            return None
        wait = COUNT_WAIT_SECONDS if in_a_turn else None
        try:
            is_within = self._store.alongside(
                lambda db: db.controls.count_write(write.name, key, most, time.time()), wait
            )
        except EtudeError as error:
            cause = "the library is busy or away" if isinstance(error, Unavailable) else error
            return _final(f"{write.name} cannot be counted: {cause}", Cause.PAST_A_LIMIT)
        if is_within:
            return None
        return _final(f"{write.name} is at its limit of {most:,} an hour", Cause.PAST_A_LIMIT)


def _final(reason: str, cause: Cause) -> HandBack:
    return HandBack(reason, is_final=True, cause=cause)
