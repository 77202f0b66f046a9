"""Solving a task: trying it, keeping the episode, and trying again with a note if it failed."""

import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from etude.agent.approach import Approach
from etude.agent.context import Indexes, TaskContext
from etude.agent.credits import Credits
from etude.agent.executor import CallExecutor, HandedBack
from etude.agent.loop import Agent
from etude.agent.planner import reflection_question
from etude.episodes.episode import Episode, Scope, checked_scope
from etude.episodes.openai_chat import Message, messages_from
from etude.errors import EtudeError
from etude.lifecycle.active import ActivePipelines
from etude.lifecycle.attribution import traces_of
from etude.lifecycle.controls import Controls
from etude.lifecycle.journal import Journal
from etude.lifecycle.occasions import at_task
from etude.lifecycle.outcomes import add_episodes
from etude.lifecycle.restraints import EarlierTasks
from etude.llm.errors import ModelError, ModelUnavailable
from etude.llm.models import Models
from etude.llm.transcripts import transcript
from etude.memory.dialogue import Dialogue
from etude.memory.facts import Facts
from etude.runtime.causes import Cause
from etude.store.database import Store
from etude.tools.effects import Confirm, Work, aperform, perform
from etude.tools.toolbox import Toolbox, Tools

NOTES_KEPT = 3


@dataclass(frozen=True)
class Solution:
    status: Literal["done", "handed_back", "failed"]
    reason: str
    answer: str | None
    episode: Episode
    messages: list[Message]
    """Everything that happened, as OpenAI chat messages, for another agent to go on from."""
    model_calls: int = 0
    tokens: int = 0
    interrupted: bool = False
    """Whether it was handed back because the model could not be reached."""
    cause: Cause | None = None
    """Why it was handed back, if a skill or the policy stopped it."""


@dataclass(frozen=True)
class SolveJob:
    task: str
    toolbox: Toolbox
    key: str | None = None
    scope: Scope = field(default_factory=dict)
    conversation: str | None = None
    confirm: Confirm | None = None
    check: Callable[[str | None], bool] | None = None
    """Says from the answer, and the state of the world, whether the task succeeded."""
    reset: Callable[[], Tools] | None = None
    """Puts the world back as it was, so that a task may be tried again after writes."""

    def __post_init__(self) -> None:
        # A key often comes from a database one time and from a URL the next. 0 is a key too.
        object.__setattr__(self, "key", None if self.key in (None, "") else str(self.key))


class Solver:
    def __init__(
        self, store: Store, controls: Controls, models: Models, approach: Approach | None = None
    ) -> None:
        self.store, self.controls, self.models = store, controls, models
        self.approach = approach or Approach()
        self.pipelines = ActivePipelines(store, controls)
        self.indexes = Indexes(store)
        self.facts = Facts(store)

    def solve(
        self,
        task: str,
        tools: Tools,
        *,
        key: str | None = None,
        scope: Scope | None = None,
        conversation: str | None = None,
        confirm: Confirm | None = None,
        check: Callable[[str | None], bool] | None = None,
        reset: Callable[[], Tools] | None = None,
    ) -> Solution:
        job = SolveJob(
            task, Toolbox(tools), key, checked_scope(scope), conversation, confirm, check, reset
        )
        return self.do(job, self.approach.retries)

    def do(self, job: SolveJob, retries: int) -> Solution:
        job.toolbox.require_plain()
        models = self.models.metered()
        return perform(self._tries(job, models, retries), models)

    async def ado(self, job: SolveJob, retries: int) -> Solution:
        models = self.models.metered()
        return await aperform(self._tries(job, models, retries), models)

    def _new_executor(self, job: SolveJob) -> CallExecutor:
        key = uuid.uuid4().hex if job.key is None else job.key
        journal = Journal(self.store, key, job.task, job.scope)
        return CallExecutor(
            job.task, job.toolbox, self.controls, journal, job.confirm, job.conversation
        )

    def _tries(self, job: SolveJob, models: Models, retries: int) -> Work[Solution]:
        if not isinstance(job.task, str) or not job.task.strip():
            raise EtudeError("The task is empty. Give the request as text.")
        notes: list[str] = []
        earlier_tasks = EarlierTasks.of(self.store, job.conversation, job.scope)
        while True:
            executor = self._new_executor(job)
            executor.earlier_tasks = earlier_tasks
            dialogue = Dialogue(self.facts, job.scope, job.conversation)
            with _or_warn("Nothing was forgotten"):
                yield from dialogue.heed(job.task, "agent" if models.has("agent") else None)
            solution = yield from self._try(job, executor, dialogue, models, notes[-NOTES_KEPT:])
            failed = solution.status == "failed" or solution.episode.success is False
            if not failed or len(notes) >= retries or solution.status == "handed_back":
                break
            # Where no model was asked, a pipeline would only do the same again.
            if not models.spent.calls or (executor.has_written and not job.reset):
                break
            why = solution.reason if solution.status == "failed" else "its result was wrong"
            told = transcript(solution.episode, models.prompt_tokens)
            try:
                reflection = yield reflection_question(
                    {"earlier_notes": notes, "attempt": told, "why": why}
                )
            except ModelError as error:
                solution = replace(solution, interrupted=isinstance(error, ModelUnavailable))
                break
            notes.append(reflection.note)
            if job.reset:
                job = replace(job, toolbox=Toolbox(job.reset()), key=None)
        with _or_warn("What was said was not stored"):
            if models.has("agent"):
                unfinished = solution.reason if solution.status != "done" else None
                dialogue.end_task(executor.conversation_so_far, solution.answer, unfinished)
            if models.spent.calls and not solution.interrupted:  # A known task needs no model
                yield from dialogue.learn()
        return replace(solution, model_calls=models.spent.calls, tokens=models.spent.tokens)

    def _try(
        self,
        job: SolveJob,
        executor: CallExecutor,
        dialogue: Dialogue,
        models: Models,
        notes: Sequence[str],
    ) -> Work[Solution]:
        thread = job.key if job.conversation is None else job.conversation
        credits = Credits(self.store, at_task("solve", job.task, job.scope, thread))
        context = TaskContext(self.indexes, self.approach, job.scope, credits)
        prompt_tokens = models.prompt_tokens if models.has("agent") else None
        dispatcher, taught = self.pipelines.dispatcher(), self.pipelines.taught
        agent = Agent(
            executor, dialogue, dispatcher, taught, context, self.approach, prompt_tokens, notes
        )
        root, stop = agent.root, None
        try:
            yield from agent.run()
        except (HandedBack, EtudeError) as error:
            if not (isinstance(error, HandedBack | ModelError) or executor.has_written):
                raise  # After a write it is a hand-back, or the caller would start again
            stop, root.note = error, str(error).rstrip(".")
        status: Literal["done", "handed_back", "failed"] = "failed"
        answer, reason, interrupted = None, root.note, isinstance(stop, ModelUnavailable)
        if stop:
            status = "handed_back"
        elif root.status == "done":
            status, answer, reason = "done", root.note, agent.how_it_was_reached()
        episode = Episode(
            turns=tuple(executor.turns),
            goal=root.frozen(),
            scope=dict(job.scope),
            conversation=job.conversation,
        )
        if job.check and not interrupted:
            episode = episode.model_copy(
                update={"success": job.check(answer) and not stop, "judged_by": "check"}
            )
        elif status == "failed":
            episode = episode.model_copy(update={"success": False, "judged_by": "model"})
        stored = None
        if len(episode.turns) > 1 or job.conversation is not None:  # It may bear on the next task
            with _or_warn("The episode was not stored"):
                add_episodes(self.store, [episode])
                stored = self.store.episodes.stored_id(episode)
        credits.record(stored, traces_of(episode))
        messages = messages_from(executor.conversation_so_far)
        cause = stop.cause if isinstance(stop, HandedBack) else None
        return Solution(
            status, reason, answer, episode, messages, interrupted=interrupted, cause=cause
        )


@contextmanager
def _or_warn(consequence: str) -> Iterator[None]:
    """Turn a library's error into a warning, since the caller must hear of the writes made."""
    try:
        yield
    except EtudeError as error:
        warnings.warn(f"{consequence}: {error}", stacklevel=3)
