"""The types from the layers below that use cases return, for the shells' annotations.

Import this only under TYPE_CHECKING: it loads nearly all of Etude.
"""

from etude.curate.apply import StepOutcome
from etude.curate.forget import Erased, Selection
from etude.curate.lint import LintReport
from etude.curate.plan import CurationPlan
from etude.curate.revise.revision import Revision
from etude.labs.refactor.plan import RefactorPlan
from etude.labs.train.run import Trained
from etude.labs.triggers.scores import Score, TriggerFinding
from etude.learn.guides import GuideDraft
from etude.lifecycle.approval import Approval
from etude.skills.strategy import Stored
from etude.store.curations import CurationStep
from etude.store.episodes import EpisodeSummary
from etude.store.evaluations import StoredEvaluation
from etude.store.facts import Fact
from etude.store.feedback import Feedback
from etude.store.usage import Holdout, UseCounts
from etude.strategies.advisor import Advice
from etude.strategies.state import Ruling
from etude.verify.paired import Evaluation
from etude.verify.savings import Balance, Spending

__all__ = [
    "Advice",
    "Approval",
    "Balance",
    "CurationPlan",
    "CurationStep",
    "EpisodeSummary",
    "Erased",
    "Evaluation",
    "Fact",
    "Feedback",
    "GuideDraft",
    "Holdout",
    "LintReport",
    "RefactorPlan",
    "Revision",
    "Ruling",
    "Score",
    "Selection",
    "Spending",
    "StepOutcome",
    "Stored",
    "StoredEvaluation",
    "Trained",
    "TriggerFinding",
    "UseCounts",
]
