"""A pipeline from one successful leaf, where the compiler has too few.

One run cannot show what varies or when a write is right, so a model says. Code then traces where
each argument came from. The result must replay its run, and passes the same gate as any other.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from etude.dsl.terms import expr
from etude.learn.learner import Learner, LearnerInput, LearnerResult
from etude.learn.pipeline_drafts import draft_pipeline
from etude.learn.recorded import values_left
from etude.learn.variables import variable_name
from etude.llm.errors import BadReply, ModelError
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.match.parser import understand
from etude.match.slots import place_of
from etude.match.templates import Templates
from etude.skills.pipeline import FILE_NAME, Pipeline, exprs_in, parse_pipeline, steps_in
from etude.skills.skill import Draft
from etude.synth.examples import Example, Span, examples_in
from etude.synth.fit import dispatcher_of, pipeline_of
from etude.synth.names import describe, main_tool, name_for, profile_of
from etude.synth.procedure.induction import induce
from etude.tools.policy import Policy
from etude.verify.gate import judge_tasks, task_of
from etude.verify.replay import replay_task

NAME = "pipeline-writer"


class SketchVariable(BaseModel):
    name: str = Field(min_length=1, max_length=40)
    value: str = Field(min_length=1)


class SketchRule(BaseModel):
    tool: str
    only_if: str = Field(min_length=1, max_length=200)


class Sketch(BaseModel):
    variables: list[SketchVariable] = Field(max_length=8)
    rules: list[SketchRule] = Field(max_length=4)


def learn_sketches(inputs: LearnerInput) -> LearnerResult:
    findings, models, policy = LearnerResult(), inputs.models, inputs.policy
    if not models or not models.has("learner"):
        return findings
    # Oldest first, so that a new run adds to a sketch's evidence and costs no call.
    runs = (run for run in reversed(inputs.newest_first) if run.goal)
    leaves = [e for run in runs for e in examples_in(run, policy, True) if isinstance(e, Example)]
    for compiled in filter(None, map(_pipeline_in, inputs.drafted)):
        leaves = [leaf for leaf in leaves if not _replays(compiled, leaf, policy)]
    for _ in range(inputs.learning.episodes):
        if not leaves:
            break
        leaf = leaves.pop(0)
        try:
            sketch = models.ask(_question(leaf, policy, models.prompt_tokens))
        except BadReply:
            continue
        except ModelError:
            break
        if isinstance(pipeline := _built(leaf, sketch, policy), str):
            findings.no_task[f"a model's pipeline was refused, since {pipeline}"] += 1
            continue
        assert pipeline.request
        templates = Templates(pipeline.request)
        alike = [other for other in leaves if understand(templates, other.request)]
        leaves = [other for other in leaves if other not in alike]
        findings.drafts.append(_draft(inputs, _with_rules(pipeline, sketch, policy), leaf, alike))
    return findings


def _replays(pipeline: Pipeline, leaf: Example, policy: Policy) -> bool:
    return replay_task(dispatcher_of(pipeline, policy), leaf.episode).verdict == "right"


def _pipeline_in(draft: Draft) -> Pipeline | None:
    if draft.skill.form != "pipeline":
        return None
    pipeline = parse_pipeline(draft.skill.files[FILE_NAME], draft.skill.name)
    return pipeline if pipeline.request else None


def _question(leaf: Example, policy: Policy, tokens: int) -> Question[Sketch]:
    def check(sketch: Sketch) -> str | None:
        absent = [v.value for v in sketch.variables if not place_of(v.value, leaf.request)]
        if len(absent) == len(sketch.variables) > 0:
            return f'"{absent[0]}" is not in the request, word for word'
        if left := values_left("\n".join(rule.only_if for rule in sketch.rules), [leaf.episode]):
            return f"a rule must hold for other tasks too, so it cannot name {left[0]}"
        return None

    data = {
        "run": transcript(leaf.episode, tokens),
        "writes": ", ".join(sorted(leaf.writes)) or "none",
        "request": leaf.request,
    }
    return Question("sketch", "learner", data, Sketch, check, sources=frozenset({leaf.stored.id}))


def _built(leaf: Example, sketch: Sketch, policy: Policy) -> Pipeline | str:
    spans: dict[str, Span] = {}
    for variable in sketch.variables:
        name = variable_name(variable.name) or "value"
        taken = [(span.start, span.end) for span in spans.values()]
        if name not in spans and (place := place_of(variable.value, leaf.request, taken)):
            spans[name] = Span(*place, slot=name)
    slots = {name: leaf.text_of(span) for name, span in spans.items()}
    marked = replace(leaf, spans=tuple(sorted(spans.values(), key=lambda s: s.start)), slots=slots)
    procedure = induce([marked])
    if procedure.flaw:
        return procedure.flaw
    pipeline = pipeline_of(procedure, [marked])
    if not _replays(pipeline, marked, policy):
        return "it does not replay the run that it came from"
    if values_left("\n".join(_constants(pipeline)), [leaf.episode]):
        return "it keeps a value of the run that it came from"
    return pipeline


def _constants(pipeline: Pipeline) -> list[str]:
    given = [term for step in steps_in(pipeline.steps) for term in step.arguments.values()]
    inner = [term for part in exprs_in(pipeline.steps) if part.op != "get" for term in part.args]
    wordings = pipeline.request.wordings if pipeline.request else ()
    return [*wordings, *(str(t) for t in (*given, *inner) if isinstance(t, str | int | float))]


def _with_rules(pipeline: Pipeline, sketch: Sketch, policy: Policy) -> Pipeline:
    """Return the pipeline with the first ruled write, and all after it, behind one open guard."""
    rules = {rule.tool: rule.only_if for rule in sketch.rules if policy.is_write(rule.tool)}
    steps, rule = [], None
    for node in pipeline.steps:
        rule = rule or next((rules[s.tool] for s in steps_in([node]) if s.tool in rules), None)
        is_guarded = rule and node.when is True
        steps.append(node.model_copy(update={"when": expr("open", rule)}) if is_guarded else node)
    return pipeline.model_copy(update={"steps": tuple(steps)})


def _draft(
    inputs: LearnerInput, pipeline: Pipeline, leaf: Example, alike: Sequence[Example]
) -> Draft:
    trusted = [e for e in alike if e.episode.judged_by != "model" or inputs.learning.trust_judge]
    verdicts = defaultdict(list)
    dispatcher = dispatcher_of(pipeline, inputs.policy)
    for example in trusted:
        verdict = replay_task(dispatcher, example.episode).verdict
        task = task_of(example.episode, inputs.policy)
        if verdict and task != task_of(leaf.episode, inputs.policy):
            verdicts[task].append(verdict)
    return draft_pipeline(
        inputs,
        pipeline,
        author=NAME,
        wish=name_for(pipeline, profile_of([leaf]), []),
        key=f"sketch {main_tool([leaf])}",
        description=describe(pipeline, [leaf]),
        evidence=judge_tasks(verdicts),
        sources=[example.stored for example in (leaf, *trusted)],
    )


SKETCHES = Learner(NAME, learn_sketches, withdraws=False)
