"""Which pipeline a goal asks for: by its wording alone, or else by a model's ruling."""

from dataclasses import dataclass, field
from functools import cached_property

from etude.agent.context import PIPELINES_OFFERED, TaskContext
from etude.agent.executor import CallExecutor
from etude.agent.paraphrases import USUAL, Option, interpret, options_for
from etude.agent.shortlist import nearest, shortlist
from etude.dsl.functions import Value
from etude.episodes.episode import Turn, applies
from etude.match.parts import Part, are_separate_tasks, parts_of
from etude.match.templates import Templates
from etude.runtime.causes import Cause
from etude.runtime.dispatch import Dispatcher
from etude.runtime.runnable import PipelineMatch, Runnable, check_tools_offered
from etude.runtime.stepper import HandBack
from etude.tools.effects import Work


@dataclass
class Matcher:
    """Matches the goals of one task to pipelines. No text is put to the model twice."""

    dispatcher: Dispatcher
    context: TaskContext
    executor: CallExecutor
    _rulings: dict[str, PipelineMatch | None] = field(default_factory=dict)

    def by_wording(self, text: str) -> PipelineMatch | HandBack:
        if not self.context.approach.pipelines:
            reason = "there is no model, and pipelines are not in use"
            return HandBack(reason, cause=Cause.NO_PIPELINE)
        return self.dispatcher.match([Turn(role="user", text=text)], self.context.scope)

    def understands(self, text: str) -> bool:
        return self.context.approach.pipelines and self.dispatcher.understands(
            text, self.context.scope
        )

    def known_parts(self, text: str) -> list[str]:
        uses_pipelines = self.context.approach.pipelines
        return self.dispatcher.parts_of(text, self.context.scope) if uses_pipelines else []

    def by_ruling(self, text: str) -> Work[PipelineMatch | None]:
        if text not in self._rulings:
            self._rulings[text] = yield from interpret(text, self._options(text))
        return self._rulings[text]

    def ruled_parts(self, request: str) -> Work[list[str]]:
        """Return its parts if each has a pipeline. All are ruled on, as one may undo another."""
        texts = parts_of(request, self.understands, lambda text: bool(self._options(text)))
        parts: list[Part] = []
        jobs: list[tuple[Runnable, list[Value]]] = []
        for text in texts:
            match: PipelineMatch | HandBack | None = self.by_wording(text)
            if not isinstance(match, PipelineMatch):
                match = yield from self.by_ruling(text)
            if not isinstance(match, PipelineMatch):
                return []
            if (job := (match.skill, slot_values(match))) in jobs:  # one request, said in two ways
                return []
            jobs.append(job)
            parts.append(Part(text, match.skill.pipeline, _slots_of(match)))
        return texts if are_separate_tasks(parts, self.dispatcher.policy.is_write) else []

    def known_goals(self, text: str) -> list[str]:
        """Return a wording of each pipeline that a plan for this text might use."""
        near = self._usable and nearest(text, self._usable, self.context.pipelines(text))
        requests = [skill.pipeline.request for skill in list(near)[:PIPELINES_OFFERED]]
        return [min(request.wordings[:USUAL], key=len) for request in requests if request]

    def _options(self, text: str) -> dict[str, Option]:
        if not self._usable:
            return {}
        near = shortlist(text, self._usable, self.context.pipelines(text))
        return options_for(text, near, self.executor.policy)

    @cached_property
    def _usable(self) -> dict[Runnable, Templates]:
        """The pipelines for whole tasks that apply here, and whose tools are at hand."""
        return {
            skill: templates
            for skill, templates in self.dispatcher.templates.items()
            if self.context.approach.pipelines and applies(skill.scope, self.context.scope)
            if not templates.request.is_json
            if not check_tools_offered(skill, self.executor.toolbox.functions)
        }


def slot_values(match: PipelineMatch) -> list[Value]:
    slots = _slots_of(match)
    return [slots[name] for name in sorted(slots)]


def _slots_of(match: PipelineMatch) -> dict[str, Value]:
    return {ref.name: value for ref, value in match.known.items() if ref.op == "slot"}
