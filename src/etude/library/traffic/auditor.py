"""Following each audited task to its end. It runs on the backlog's thread."""

from etude.library.traffic.comparison import Comparison, ModelTurn, compare_writes
from etude.library.traffic.metrics import Metrics, log
from etude.lifecycle.active import ActivePipelines
from etude.lifecycle.audit import record_agreement, record_turn
from etude.store.database import Store


class Auditor:
    """It keeps nothing in memory, so the turns of one task may pass through different proxies.

    That needs each request to hold its history, which a chain in the Responses API does not.
    """

    def __init__(self, store: Store, pipelines: ActivePipelines, metrics: Metrics) -> None:
        self._store, self._pipelines, self._metrics = store, pipelines, metrics

    def observe(self, seen: ModelTurn) -> None:
        """Open an audit if this turn was left to the model for one, and compare any open one."""
        proposal, places = seen.exchange.proposal, seen.keys()
        found = self._store.audits.among(list(places))
        if proposal and proposal.audited:
            if not found:
                found[list(places)[-1]] = proposal.audited.skill, None
            key = min(found, key=places.__getitem__)
            record_turn(self._store, key, len(places), proposal.audited)
        for key, (skill, before) in found.items():
            tools = proposal.tools if proposal else None
            compared = compare_writes(self._pipelines, seen, places[key], tools)
            if not compared or compared.skills != [skill]:
                continue
            if seen.ends_the_task:
                self._report(compared)
            if compared.agreement != before:
                record_agreement(self._store, key, skill, compared.agreement)

    def _report(self, compared: Comparison) -> None:
        skill, tool = compared.skills[0], compared.etude[0].name
        self._metrics.audits.labels(skill, tool, compared.agreement).inc()
        if compared.agreement != "same":
            redactor = self._store.redactor()
            log.warning("etude: An audit disagrees: %s", compared.described(redactor))
