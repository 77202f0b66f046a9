"""`Library`, the documented API. Each method checks its arguments and calls a use case."""

from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from etude.agent.by_name import run_by_name
from etude.agent.solver import Solution, SolveJob, Solver
from etude.episodes.episode import Call, Episode, Scope, checked_scope
from etude.episodes.intake import episode_from
from etude.episodes.openai_chat import turns_from
from etude.episodes.reader import Location
from etude.library import memory
from etude.library.opened import OpenLibrary
from etude.library.skills import add_skills, agent_tools, export_active
from etude.lifecycle.feedback import give_feedback
from etude.lifecycle.outcomes import add_episodes
from etude.llm.models import Models
from etude.memory.passages import EarlierMessage
from etude.store.database import Store
from etude.store.facts import Fact
from etude.tools.effects import Confirm
from etude.tools.policy import Policy
from etude.tools.toolbox import Toolbox, Tools
from etude.verify.paired import Evaluation, Trial, evaluate
from etude.workdir.export import ExportReport
from etude.workdir.folder_import import AddReport
from etude.workdir.three_way import Side

if TYPE_CHECKING:
    from etude.learn.report import Report
    from etude.recall.skills import Match
    from etude.skills.strategy import Stored
    from etude.strategies.advisor import Advice, Advisor


class Library:
    """Episodes, and the skills learned from them, in a folder or at a `postgresql://` URL.

    With a URL, `workdir` names a folder for this machine's working copy of the skills. By default
    it is ETUDE_WORKDIR, or there is none.

    `read_only` and `may_write` hold globs, such as `["get_*"]`. Given here, they apply to this
    object alone; left out, they come from the library's `etude.toml`. So does `model`, which is
    written as `provider:name`.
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
        self._opened = OpenLibrary(location, model, read_only, may_write, workdir=workdir)

    def learn(
        self,
        path_or_episodes: Location | Iterable[Location] | Iterable[Episode] = (),
        *,
        scope: Scope | None = None,
    ) -> "Report":
        """Store the episodes, and derive skills from all that the library holds."""
        from etude.library.learning import learn_from  # The learners are slow to import

        return learn_from(self._opened, path_or_episodes, checked_scope(scope))

    def record(
        self,
        messages: Iterable[Any],
        success: bool | None = None,
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
        tools: Iterable[Any] | None = None,
    ) -> None:
        """Store one conversation, of OpenAI chat messages, for the next `learn`.

        `tools` holds the schemas that the model was offered, which are kept with it.
        """
        episode = episode_from(messages, success, checked_scope(scope), conversation, tools)
        add_episodes(self._store, [episode])

    def feedback(
        self,
        output: "Solution | Episode | Iterable[Any] | str | None",
        adopted: bool | None = None,
        note: str = "",
        *,
        skill: str | None = None,
        scope: Scope | None = None,
    ) -> None:
        """Record whether a person adopted an output. With None, a judge decides later.

        `output` is a solution, an episode or its id, or OpenAI chat messages. Name a `skill` that
        the agent used by other means than this library; `output` may then be None.
        """
        about = output.episode if isinstance(output, Solution) else output
        give_feedback(self._store, about, adopted, note, skill, checked_scope(scope))

    def next_calls(
        self,
        messages: Iterable[Any],
        tools: Iterable[Any] | None = None,
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
    ) -> list[Call]:
        """Return the calls to make now in place of asking the model; none if no skill is sure."""
        pipelines, turns = self._solver.pipelines, turns_from(messages)
        return pipelines.commit(pipelines.propose(turns, checked_scope(scope), tools, conversation))

    def solve(
        self,
        task: str,
        tools: Tools,
        key: str | None = None,
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
        confirm: Confirm | None = None,
        retries: int = 0,
    ) -> Solution:
        """Do a task with the given functions, or hand it back. A repeated `key` resumes.

        `confirm(call)` is asked about each write that `may_write` does not name. With a model, a
        task that failed before any write is tried again up to `retries` times.
        """
        job = SolveJob(task, Toolbox(tools), key, checked_scope(scope), conversation, confirm)
        return self._solver.do(job, retries)

    async def asolve(
        self,
        task: str,
        tools: Tools,
        key: str | None = None,
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
        confirm: Confirm | None = None,
        retries: int = 0,
    ) -> Solution:
        """`solve`, for tools that may be async functions."""
        job = SolveJob(task, Toolbox(tools), key, checked_scope(scope), conversation, confirm)
        return await self._solver.ado(job, retries)

    def run(
        self, name: str, /, tools: Tools, *, scope: Scope | None = None, **arguments: Any
    ) -> Any:
        """Run an active pipeline or program by name, and return its result, or raise EtudeError."""
        return run_by_name(self._solver, name, Toolbox(tools), arguments, scope)

    def add(
        self,
        path: Location,
        *,
        scope: Scope | None = None,
        name: str | None = None,
        prefer: Side | None = None,
    ) -> AddReport:
        """Take in a skill folder, a folder of them or a git URL, as a person's active skills.

        A skill that was added before is updated, and keeps its edits. `prefer`, which is "mine" or
        "theirs", settles a conflict. `name` gives a single skill another name.
        """
        return add_skills(self._opened, path, checked_scope(scope), name=name, prefer=prefer)

    def export(self, folder: Location) -> ExportReport:
        """Write the active skills as Agent Skills folders."""
        return export_active(self._opened, Path(folder))

    def recall(self, text: str, k: int = 3, *, scope: Scope | None = None) -> list["Match"]:
        """Return the active skills that bear on a text, best first; none if none is relevant."""
        return self._solver.indexes.skills.search(text, k, checked_scope(scope))

    def teach(
        self, sentence: str, *, scope: Scope | None = None, priority: int | None = None
    ) -> list["Stored"]:
        """Store "when this, do that", or several such sentences, as strategies active at once."""
        return self._driver.teach(sentence, checked_scope(scope), priority)

    def advise(
        self,
        messages: Iterable[Any],
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
    ) -> "Advice":
        """Return the strategies and facts that OpenAI chat messages call for, as `.text`.

        With a `conversation` id, it also keeps what the user says, and a strategy that waits for
        an answer. A user's request to forget a fact erases it.
        """
        return memory.advise(self._opened, turns_from(messages), checked_scope(scope), conversation)

    def remember(
        self,
        sentence_or_messages: str | Iterable[Any],
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
        said_at: datetime | None = None,
    ) -> list[Fact]:
        """Store a sentence as it is, or what a user tells in OpenAI chat messages.

        It returns the new facts. A sentence with no `user` or `conversation` is for everyone.
        """
        labels = checked_scope(scope)
        return memory.remember(self._opened, sentence_or_messages, labels, conversation, said_at)

    def search_facts(
        self,
        query: str = "",
        k: int = 10,
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
    ) -> list[Fact]:
        """Return the facts that bear on a query, best first or, with no query, the newest."""
        return memory.find_facts(self._opened, query, k, checked_scope(scope), conversation)

    def search_messages(self, query: str = "", k: int = 5, *, scope: Scope) -> list[EarlierMessage]:
        """Return messages of one user's conversations, best first or, with no query, the latest."""
        return memory.find_messages(self._opened, query, k, checked_scope(scope))

    def forget_facts(
        self,
        words_or_facts: str | Fact | int | Iterable[Fact | int],
        *,
        scope: Scope | None = None,
        conversation: str | None = None,
    ) -> list[Fact]:
        """Erase the facts that have these words, or these facts or ids, and return them."""
        return memory.forget(self._opened, words_or_facts, checked_scope(scope), conversation)

    def evaluate(self, name: str, trial: Trial, tasks: Iterable[Any]) -> Evaluation:
        """Try each task with a skill and without, in random order: one test at the 5% level.

        `trial(task, with_skill)` returns whether the task succeeded, or that and a cost.
        """
        return evaluate(self._store, name, trial, tasks)

    def skill_index(self, task: str = "", budget: int = 3000, *, scope: Scope | None = None) -> str:
        """Return names and descriptions for a prompt, in at most `budget` tokens."""
        from etude.agent.disclosure import index_for_prompt

        index = self._solver.indexes.skills
        return index_for_prompt(self._store, index, task, budget, checked_scope(scope))

    def skill_tools(self, *, scope: Scope | None = None) -> list[Callable[..., str]]:
        """Return `skill_view`, `skill_search` and `skill_manage`, as functions for any agent."""
        return agent_tools(self._opened, checked_scope(scope))

    @property
    def _store(self) -> Store:
        return self._opened.store

    @property
    def _policy(self) -> Policy:
        return self._opened.policy

    @_policy.setter
    def _policy(self, policy: Policy) -> None:
        self._opened.policy = policy

    @property
    def _models(self) -> Models:
        return self._opened.models

    @property
    def _solver(self) -> Solver:
        return self._opened.solver

    @property
    def _driver(self) -> "Advisor":
        return self._opened.advisor


def opened_by(library: Library) -> OpenLibrary:
    """Return what a `Library` has opened, for the use cases that it has no method for."""
    return library._opened
