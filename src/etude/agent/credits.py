"""The skills that one try at a task uses, noted as it goes and recorded when it ends."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from etude.agent.executor import CallExecutor, HandedBack
from etude.lifecycle.active import ending_of, prompt_tokens
from etude.lifecycle.attribution import Traces, billing_of
from etude.lifecycle.bills import tokens_asking, tokens_of
from etude.lifecycle.uses import drawn, record_misfit, record_prompt, record_uses
from etude.runtime.causes import Cause
from etude.runtime.sandbox.programs import Failed
from etude.runtime.stepper import Done, HandBack
from etude.runtime.tool_schemas import schema_mismatch
from etude.skills.pipeline import Pipeline
from etude.store.database import Store
from etude.store.uses import Occasion, Use
from etude.tools.effects import Work


class Credits:
    def __init__(self, store: Store, occasion: Occasion) -> None:
        self._store, self._occasion = store, occasion
        self._uses: dict[str, Use] = {}
        self._shown: list[tuple[str | None, int]] = []

    def admits(self, name: str, version: int, may_withhold: bool = False) -> bool:
        """Note that a skill is called for, and say whether this conversation gets it."""
        if name not in self._uses:
            use = Use(name, version)
            self._uses[name] = drawn(self._store, self._occasion, use) if may_withhold else use
        return not self._uses[name].withheld

    def misfit(
        self, name: str, version: int, pipeline: Pipeline, executor: CallExecutor
    ) -> str | None:
        """Suspend a pipeline that cannot run with these tools, and return why."""
        if reason := schema_mismatch(pipeline, executor.toolbox.functions):
            record_misfit(self._store, name, version, reason)
        return reason

    def show(self, name: str | None, tokens: int) -> None:
        """Note that text went into a prompt. Without a name, it is no one skill's."""
        self._shown.append((name, tokens))

    @contextmanager
    def in_each_prompt(self, executor: CallExecutor) -> Iterator[None]:
        """Count what is shown in this block once for each of the model's turns."""
        first, start = len(self._shown), len(executor.turns)
        try:
            yield
        finally:
            turns = sum(t.role == "assistant" and not t.by_etude for t in executor.turns[start:])
            self._shown[first:] = [(name, tokens * turns) for name, tokens in self._shown[first:]]

    def running(
        self, name: str, executor: CallExecutor, work: Work[Done | HandBack], model_turns: int = 0
    ) -> Work[Done | HandBack]:
        """Run an admitted skill. `model_turns` is how many it took a model to start it."""
        start, is_resumed = len(executor.turns), bool(executor.unclaimed)
        end: Done | HandBack = HandBack("it was stopped", is_final=True)
        try:
            end = yield from work
        except HandedBack as stop:
            end = HandBack(str(stop), is_final=True, cause=stop.cause or Cause.WRITE_NOT_ALLOWED)
            raise
        finally:
            if is_resumed and len(executor.turns) <= start:
                del self._uses[name]  # The earlier run did it all.
            else:
                self._ran(name, executor, start, end, model_turns)
        return end

    def record(self, episode: str | None = None, traces: Traces | None = None) -> None:
        """Store the uses and the tokens shown, with the episode's id if one was stored."""
        shown: Counter[str | None] = Counter()
        for name, tokens in self._shown:
            shown[name] += tokens
        made = [
            replace(
                use, added_tokens=shown[name], **(billing_of(use.calls, traces) if traces else {})
            )
            for name, use in self._uses.items()
        ]
        record_uses(self._store, replace(self._occasion, episode=episode), made)
        record_prompt(self._store, shown[None])

    def _ran(
        self, name: str, executor: CallExecutor, start: int, end: Done | HandBack, model_turns: int
    ) -> None:
        use, prompt, prompts = self._uses[name], prompt_tokens(executor.turns[:start]), []
        calls = [call for turn in executor.turns[start:] for call in turn.calls]
        for call in calls:
            prompts.append(prompt)
            prompt += tokens_of(call)
        saved = calls[model_turns:]
        self._uses[name] = replace(
            use,
            calls=[*use.calls, *(call.id for call in calls)],
            wrote=use.wrote or any(executor.policy.is_write(call.name) for call in calls),
            ending="broke" if isinstance(end, Failed) else ending_of(end, calls),
            cause=end.cause.name if isinstance(end, HandBack) and end.cause else None,
            turns=use.turns + len(saved),
            input_tokens=use.input_tokens + sum(prompts[model_turns:]),
            output_tokens=use.output_tokens + sum(map(tokens_asking, saved)),
        )
