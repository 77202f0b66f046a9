"""What Etude would have done, beside what the model did."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from cachetools import LRUCache

from etude.episodes.episode import Call
from etude.library.traffic.comparison import Comparison, ModelTurn, compare_writes
from etude.library.traffic.intercept import Interception, Interceptor
from etude.library.traffic.metrics import Metrics, log
from etude.lifecycle.active import ActivePipelines
from etude.store.audits import Agreement
from etude.store.database import Store
from etude.text.tokens import counted

MAX_KEPT = 100
MAX_FOLLOWED = 10_000  # turns, of tasks that have not ended


@dataclass(eq=False)
class _Followed:
    """A turn of reads, or a task's writes, that Etude would have made in an unfinished task."""

    skills: list[str]
    reads: list[Call]
    is_write: bool
    compared: Comparison | None = None
    reported: Agreement | None = None


class Shadow:
    def __init__(
        self, store: Store, pipelines: ActivePipelines, interceptor: Interceptor, metrics: Metrics
    ) -> None:
        self._store, self._pipelines = store, pipelines
        self._interceptor, self._metrics = interceptor, metrics
        self.turns = 0
        self._counts: Counter[tuple[bool, Agreement]] = Counter()
        self._latest: deque[_Followed] = deque(maxlen=MAX_KEPT)
        self._followed = LRUCache[str, list[_Followed]](MAX_FOLLOWED)

    def observe(self, seen: ModelTurn) -> None:
        """Note what Etude would have done in this turn, and compare the task so far."""
        self.turns += 1
        places = seen.keys()
        *earlier, latest = places
        decision = self._interceptor.decide(seen.exchange, holdout=False)
        if decision.reason:
            self._metrics.passed.labels(decision.reason).inc()
        followed = [old for key in earlier for old in self._followed.get(key, ())]
        new = [t for t in self._to_follow(decision) if not any(_covers(o, t) for o in followed)]
        if new and latest not in self._followed:  # Or else this request is a retry
            self._followed[latest] = new
        tools = decision.proposal.tools if decision.proposal else None
        for key, start in places.items():
            for turn in self._followed.get(key, ()):
                self._compare(turn, seen, start, tools)
            if seen.ends_the_task:
                self._followed.pop(key, None)

    def as_json(self) -> dict[str, object]:
        def counts(is_write: bool) -> dict[str, int]:
            return {kind: self._counts[is_write, kind] for kind in get_args(Agreement)}

        redactor = self._store.redactor()
        latest = [turn.compared for turn in list(self._latest) if turn.compared]
        return {
            "turns": self.turns,
            "would_make": sum(counts(False).values()) + sum(counts(True).values()),
            "reads": counts(False),
            "writes": counts(True),
            "latest": [compared.as_json(redactor) for compared in latest],
        }

    def __str__(self) -> str:
        counts = Counter(self._counts)
        made, same = counts.total(), counts[False, "same"] + counts[True, "same"]
        opening = f"Etude would have made {made:,} of {counted(self.turns, 'turn')}."
        if not made:
            return opening
        writes = sum(count for (is_write, _), count in counts.items() if is_write)
        among = (
            f", and in {counts[True, 'same']:,} of the {writes:,} with a write" if writes else ""
        )
        return f"{opening} The model did the same in {same:,} ({same / made:.0%}){among}."

    def _to_follow(self, decision: Interception) -> Iterator[_Followed]:
        """Yield a turn's reads, and the task's writes, which it makes or leads up to.

        A task is followed from its first read, since the model's own reads would put Etude off.
        """
        if not (decision.proposal and decision.calls):
            return
        makers = [decision.proposal.makers[call.id] for call in decision.calls]
        skills = sorted({maker.name for maker in makers})
        is_write = any(map(self._is_write, decision.calls))
        if not is_write:
            yield _Followed(skills, decision.calls, is_write=False)
        if is_write or makers[0].pipeline.request:
            yield _Followed(skills, [], is_write=True)

    def _compare(
        self, turn: _Followed, seen: ModelTurn, start: int, tools: Mapping[str, object] | None
    ) -> None:
        """Bring a turn's comparison up to date, and report it once it has settled."""
        if turn.is_write:
            compared = compare_writes(self._pipelines, seen, start, tools)
        else:
            compared = None if turn.compared else self._compare_reads(turn, seen, start)
        if compared is None:
            return
        before, turn.compared = turn.compared, compared
        self._counts[turn.is_write, compared.agreement] += _turns_in(compared)
        if before:
            self._counts[turn.is_write, before.agreement] -= _turns_in(before)
        else:
            self._latest.append(turn)
        is_settled = compared.agreement == "same" or seen.ends_the_task or not turn.is_write
        if is_settled and compared.agreement != turn.reported:
            turn.reported = compared.agreement
            self._report(compared)

    def _compare_reads(self, turn: _Followed, seen: ModelTurn, start: int) -> Comparison | None:
        """Return whether the model made these reads too, or None while it is still only reading."""
        made = [call for later in seen.turns[start:] for call in later.calls]
        keys = {call.key for call in made}
        shared = [call.key in keys for call in turn.reads]
        if not (all(shared) or seen.ends_the_task or any(map(self._is_write, made))):
            return None
        agreement: Agreement = "same" if all(shared) else "partly" if any(shared) else "different"
        return Comparison(turn.skills, turn.reads, made, False, agreement)

    def _report(self, compared: Comparison) -> None:
        kind, tool = "write" if compared.is_write else "read", compared.etude[0].name
        self._metrics.shadowed.labels(compared.skills[0], tool, kind, compared.agreement).inc()
        log.info("%s", compared.described(self._store.redactor()))

    def _is_write(self, call: Call) -> bool:
        return self._pipelines.controls.rules.policy.is_write(call.name)


def _covers(old: _Followed, new: _Followed) -> bool:
    """Return whether a turn only offers again what the comparison of an earlier one includes."""
    if old.is_write != new.is_write:
        return False
    if new.is_write:
        return old.skills == new.skills
    return not old.compared and {c.key for c in new.reads} <= {c.key for c in old.reads}


def _turns_in(compared: Comparison) -> int:
    """Return how many turns Etude would have made: each write takes one, and reads share one."""
    return len(compared.etude) if compared.is_write else 1
