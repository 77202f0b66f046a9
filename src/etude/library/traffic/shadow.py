"""What Etude would have done, beside what the model did."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Literal, get_args

from etude.episodes.episode import Call
from etude.episodes.redaction import Redactor
from etude.library.traffic.intercept import Interception
from etude.library.traffic.metrics import Metrics, log
from etude.store.database import Store
from etude.text.tokens import counted
from etude.tools.toolbox import format_call

MAX_KEPT = 100
MAX_SHOWN = 300  # characters of a call

Agreement = Literal["same", "partly", "different"]
"""Whether the model made all of Etude's calls in that turn, some, or none."""


@dataclass(frozen=True)
class ShadowComparison:
    skills: list[str]
    etude: list[str]
    model: list[str]
    is_write: bool
    agreement: Agreement


class Shadow:
    def __init__(self, store: Store, is_write: Callable[[str], bool], metrics: Metrics) -> None:
        self._store, self._is_write, self._metrics = store, is_write, metrics
        self.turns = 0
        self._counts: Counter[tuple[bool, Agreement]] = Counter()
        self._latest: deque[ShadowComparison] = deque(maxlen=MAX_KEPT)

    def compare(self, decision: Interception, made: Sequence[Call]) -> None:
        """Count and log whether Etude's calls are among those that the model `made`."""
        self.turns += 1
        if not (decision.proposal and decision.calls):
            return
        keys = {call.key for call in made}
        shared = [call.key in keys for call in decision.calls]
        turn = ShadowComparison(
            skills=sorted({decision.proposal.makers[call.id].name for call in decision.calls}),
            etude=self._shown(decision.calls),
            model=self._shown(made),
            is_write=any(self._is_write(call.name) for call in decision.calls),
            agreement="same" if all(shared) else "partly" if any(shared) else "different",
        )
        self._latest.append(turn)
        self._counts[turn.is_write, turn.agreement] += 1
        self._metrics.shadowed.labels("write" if turn.is_write else "read", turn.agreement).inc()
        instead = f"called {', '.join(turn.model)}" if made else "called nothing"
        log.info(
            "%s would call %s. The model %s.",
            " and ".join(turn.skills),
            ", ".join(turn.etude),
            "did the same" if turn.agreement == "same" else instead,
        )

    def as_json(self) -> dict[str, object]:
        def counts(is_write: bool) -> dict[str, int]:
            return {kind: self._counts[is_write, kind] for kind in get_args(Agreement)}

        return {
            "turns": self.turns,
            "would_make": sum(counts(False).values()) + sum(counts(True).values()),
            "reads": counts(False),
            "writes": counts(True),
            "latest": [asdict(turn) for turn in list(self._latest)],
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

    def _shown(self, calls: Sequence[Call]) -> list[str]:
        return [format_call(self._redactor.call(call))[:MAX_SHOWN] for call in calls]

    @cached_property
    def _redactor(self) -> Redactor:
        return self._store.redactor()
