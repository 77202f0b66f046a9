"""Marking each example with its task, its policy, the values in its request, and its asides."""

from collections.abc import Sequence
from dataclasses import replace

from etude.match.fields import fields_of
from etude.synth.examples import Example
from etude.synth.preconditions.instructions import instruction_templates
from etude.synth.requests.asides import mark_asides
from etude.synth.requests.echoes import echoes_in
from etude.synth.requests.spans import mark_spans
from etude.tools.policy import Policy
from etude.verify.gate import tasks_of

UNEXPECTED = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError)
"""What odd data can raise in the compiler. That costs the runs in hand, and never the round."""


def marked(examples: Sequence[Example], policy: Policy) -> tuple[list[Example], list[str]]:
    """Return the marked examples, and a line for each run that could not be understood."""
    tasks = tasks_of([example.episode for example in examples], policy)
    prose, echoes, as_json, problems = [], [], [], []
    policies = instruction_templates([example.episode for example in examples], tasks)
    for bare, task, instructions in zip(examples, tasks, policies, strict=True):
        example = replace(bare, task=task, instructions=instructions)
        try:
            if fields_of(example.request):
                as_json.append(example)
            else:
                echoes.append(echoes_in(example))
                prose.append(example)
        except UNEXPECTED as error:
            run = example.stored
            problems.append(f"The run {run.source or run.id} was not understood: {error!r:.120}.")
    return [*mark_asides(mark_spans(prose, echoes)), *as_json], problems
