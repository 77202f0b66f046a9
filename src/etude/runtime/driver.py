"""The loop that drives the stepper, as a generator that performs no I/O.

Its caller may answer from live tools or from a recording, with or without `await`.
"""

from collections.abc import Generator
from typing import Any

from etude.dsl.evaluate import Bindings
from etude.dsl.terms import Term
from etude.episodes.episode import Call
from etude.runtime.holes import Hole
from etude.runtime.stepper import Done, HandBack, NextCalls, step
from etude.skills.pipeline import Pipeline
from etude.tools.policy import Policy

PipelineRun = Generator[NextCalls | Hole, Any, Done | HandBack]


def run_pipeline(
    pipeline: Pipeline, known: Bindings, policy: Policy, fills_holes: bool = False
) -> PipelineRun:
    """Yield what a pipeline needs, be sent the answers, and return how it ends.

    Answer `NextCalls` with a list of its calls, each with its result, and a hole with a term.
    Unless the caller `fills_holes`, a hole is a hand-back. To stop early, send nothing more.
    """
    made: list[Call] = []
    answers: dict[Hole, Term] = {}
    while True:
        decision = step(pipeline, known, made, policy, answers if fills_holes else None)
        if isinstance(decision, Done | HandBack):
            return decision
        if isinstance(decision, NextCalls):
            made += yield decision
        else:
            answers[decision] = yield decision
