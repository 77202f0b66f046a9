"""The repositories that a `Store` and each of its transactions offer."""

from sqlalchemy import Connection

from etude.store.approvals import ApprovalRepository
from etude.store.arrivals import ArrivalRepository
from etude.store.audits import AuditRepository
from etude.store.catalogue import CatalogueRepository
from etude.store.checkouts import CheckoutRepository
from etude.store.clearances import ClearanceRepository
from etude.store.controls import ControlRepository
from etude.store.conversations import ConversationRepository
from etude.store.curations import CurationRepository
from etude.store.episodes import EpisodeRepository
from etude.store.erasure import ErasureRepository
from etude.store.evaluations import EvaluationRepository
from etude.store.facts import FactRepository
from etude.store.feedback import FeedbackRepository
from etude.store.jobs import JobRepository
from etude.store.journal import JournalRepository
from etude.store.model_calls import ModelCallRepository
from etude.store.quirks import QuirkRepository
from etude.store.rounds import RoundRepository
from etude.store.skills import SkillRepository
from etude.store.studies import StudyRepository
from etude.store.usage import UsageRepository
from etude.store.uses import UseRepository
from etude.store.vectors import VectorRepository
from etude.store.versions import VersionRepository


class Repositories:
    """One repository for each subject.

    None is cached: the cycle of references would keep a `Store` open after its last use.
    """

    _connection: Connection | None = None

    @property
    def skills(self) -> SkillRepository:
        return SkillRepository(self)

    @property
    def versions(self) -> VersionRepository:
        return VersionRepository(self)

    @property
    def clearances(self) -> ClearanceRepository:
        return ClearanceRepository(self)

    @property
    def approvals(self) -> ApprovalRepository:
        return ApprovalRepository(self)

    @property
    def catalogue(self) -> CatalogueRepository:
        return CatalogueRepository(self)

    @property
    def evaluations(self) -> EvaluationRepository:
        return EvaluationRepository(self)

    @property
    def curations(self) -> CurationRepository:
        return CurationRepository(self)

    @property
    def episodes(self) -> EpisodeRepository:
        return EpisodeRepository(self)

    @property
    def arrivals(self) -> ArrivalRepository:
        return ArrivalRepository(self)

    @property
    def uses(self) -> UseRepository:
        return UseRepository(self)

    @property
    def audits(self) -> AuditRepository:
        return AuditRepository(self)

    @property
    def controls(self) -> ControlRepository:
        return ControlRepository(self)

    @property
    def usage(self) -> UsageRepository:
        return UsageRepository(self)

    @property
    def feedback(self) -> FeedbackRepository:
        return FeedbackRepository(self)

    @property
    def facts(self) -> FactRepository:
        return FactRepository(self)

    @property
    def conversations(self) -> ConversationRepository:
        return ConversationRepository(self)

    @property
    def rounds(self) -> RoundRepository:
        return RoundRepository(self)

    @property
    def studies(self) -> StudyRepository:
        return StudyRepository(self)

    @property
    def model_calls(self) -> ModelCallRepository:
        return ModelCallRepository(self)

    @property
    def quirks(self) -> QuirkRepository:
        return QuirkRepository(self)

    @property
    def vectors(self) -> VectorRepository:
        return VectorRepository(self)

    @property
    def jobs(self) -> JobRepository:
        return JobRepository(self)

    @property
    def journal(self) -> JournalRepository:
        return JournalRepository(self)

    @property
    def erasure(self) -> ErasureRepository:
        return ErasureRepository(self)

    @property
    def checkouts(self) -> CheckoutRepository:
        return CheckoutRepository(self)


class Transaction(Repositories):
    """The repositories, all within one transaction."""

    _connection: Connection

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
