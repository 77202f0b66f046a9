"""`forecast` and `stats` against bills that a stand-in provider works out, turn by turn.

The same agent holds the same conversations twice, alone and with Etude. The difference between
its two bills is the true saving. The provider shares no code with Etude.
"""

import json
import math
from dataclasses import dataclass, field

import pytest
from tickets import CLOSING, answered, learn_pipeline, opened

from etude.episodes.episode import Call, Episode, ToolDefinition, Turn, Usage
from etude.episodes.openai_chat import turns_from
from etude.learn.forecast import forecast
from etude.lifecycle.bills import bill_of
from etude.lifecycle.outcomes import add_episodes
from etude.progress import silently
from etude.synth.fragments.compile import compile_fragments
from etude.tools.policy import Policy
from etude.verify.prices import list_price
from etude.verify.savings import savings

GPT = "openai:gpt-5", {"input": 1.25, "cached": 0.125, "written": 0, "output": 10}
CLAUDE = "anthropic:claude-sonnet-4-5", {"input": 3, "cached": 0.3, "written": 3.75, "output": 15}
MODELS = {"automatic": GPT, "last message": CLAUDE, "instructions": CLAUDE, "none": CLAUDE}
"""By how the prompt is cached: by OpenAI's rule, or up to where Anthropic is told to."""

INSTRUCTIONS = {"role": "system", "content": "Be kind. " * 800}
RESULTS = {"get_ticket": "t" * 3000, "close_ticket": "c" * 400, "get_queue": "q" * 6000}
READ_AHEAD = {"steps": [{"name": "queue", "tool": "get_queue"}]}
POLICY = Policy(("get_*",), ("close_*",))


@dataclass
class Provider:
    caching: str
    characters_a_token: float = 4
    dollars: float = 0
    cache: list = field(default_factory=list)

    def tokens(self, message):
        texts = [message.get("content") or ""]
        for call in message.get("tool_calls", ()):
            function = call["function"]
            texts.append(json.dumps([function["name"], json.loads(function["arguments"])]))
        return sum(math.ceil(len(text) / self.characters_a_token) for text in texts)

    def charge(self, prompt, reply):
        sent, output = sum(map(self.tokens, prompt)), self.tokens(reply)
        held = max(
            (kept for kept in self.cache if prompt[: len(kept)] == kept), key=len, default=[]
        )
        cached, written = sum(map(self.tokens, held)), 0
        if self.caching == "automatic":
            cached = cached // 128 * 128 if cached >= 1024 else 0
        elif self.caching == "last message":
            written = sent - cached
        elif self.caching == "instructions":
            written = self.tokens(prompt[0]) - cached
        if self.caching != "none":
            self.cache.append(prompt[:1])
        if self.caching in ("automatic", "last message"):
            self.cache.append(list(prompt))
        rates = MODELS[self.caching][1]
        self.dollars += (sent - cached - written) * rates["input"] / 1e6
        self.dollars += (cached * rates["cached"] + written * rates["written"]) / 1e6
        self.dollars += output * rates["output"] / 1e6
        return Usage(
            input_tokens=sent,
            output_tokens=output,
            cached_tokens=cached,
            cache_write_tokens=written,
        )


def hold(provider, number, needs, library=None):
    """Return a conversation in which the agent makes the calls that it needs and cannot see."""
    messages = [INSTRUCTIONS, {"role": "user", "content": f"Close ticket {number}"}]
    usages, seen = [], set()

    def add(new, is_the_models):
        usages.append(provider.charge(messages, new[0]) if is_the_models else None)
        messages.extend(new)

    def call(id, name, arguments):
        seen.add(name)
        return answered(id, name, arguments, RESULTS.get(name, "n" * 900))

    for name in (*needs, "notify"):
        while library and (calls := library.next_calls(messages)):
            add(call(calls[0].id, calls[0].name, calls[0].arguments), is_the_models=False)
        if name not in seen:
            arguments = {"id": str(number)} if name.endswith("ticket") else {}
            add(call(f"{name}-{number}", name, arguments), is_the_models=True)
    add([{"role": "assistant", "content": "It is closed."}], is_the_models=True)
    messages.append({"role": "user", "content": "Thank you."})
    add([{"role": "assistant", "content": "You are welcome."}], is_the_models=True)
    turns = [
        turn.model_copy(update={"usage": usages.pop(0)}) if turn.role == "assistant" else turn
        for turn in turns_from(messages)
    ]
    return Episode(turns=turns, success=True)


def whole_task(library):
    learn_pipeline(library, pipeline=CLOSING)
    return [("get_ticket", "close_ticket")] * 4


def read_needed_half_the_time(library):
    learn_pipeline(library, pipeline=READ_AHEAD, precision=0.5)
    return [("get_queue",), ()] * 2


def read_needed_later(library):
    learn_pipeline(library, pipeline=READ_AHEAD)
    return [("get_ticket", "get_queue")] * 4


def both_ways(caching, skill, characters_a_token=4):
    """Return the library, the runs without it and with it, and the two bills."""
    library = opened(f'[prices]\nmodel = "{MODELS[caching][0]}"')
    tasks = list(enumerate(skill(library), start=100))
    before, after = Provider(caching, characters_a_token), Provider(caching, characters_a_token)
    alone = [hold(before, number, needs) for number, needs in tasks]
    helped = [hold(after, number, needs, library) for number, needs in tasks]
    return library, alone, helped, before.dollars, after.dollars


def forecast_of(library, runs, caching, audit=0):
    price = list_price(MODELS[caching][0])
    bills = forecast(library._store, runs, POLICY).bills
    return price.of(bills.paid), bills.balance(price, audit)


def stats_of(library, runs):
    add_episodes(library._store, runs)
    return savings(library._store)


def without_cached_counts(episode):
    def stripped(turn):
        usage = turn.usage and Usage(
            **turn.usage.model_dump(include={"input_tokens", "output_tokens"})
        )
        return turn.model_copy(update={"usage": usage})

    return episode.model_copy(update={"turns": tuple(map(stripped, episode.turns))})


def near(dollars, caching):
    """OpenAI caches blocks of 128 tokens, so each of four runs may be out by a block."""
    blocks = 4 * 128 * 1.25 / 1e6 if caching == "automatic" else 0
    return pytest.approx(dollars, abs=blocks + 1e-9)


@pytest.mark.parametrize("caching", MODELS)
@pytest.mark.parametrize("skill", [whole_task, read_needed_half_the_time, read_needed_later])
def test_a_forecast_is_the_difference_between_two_bills(caching, skill):
    library, alone, _, before, after = both_ways(caching, skill)
    paid, balance = forecast_of(library, alone, caching)
    assert balance.made.turns > 0
    assert paid == pytest.approx(before)
    assert balance.net.money == near(before - after, caching)


@pytest.mark.parametrize("caching", MODELS)
@pytest.mark.parametrize("skill", [whole_task, read_needed_half_the_time])
def test_stats_are_the_difference_between_two_bills(caching, skill):
    library, _, helped, before, after = both_ways(caching, skill)
    saved = stats_of(library, helped)
    assert saved.total.made.turns > 0 and saved.turns_assumed_cached == 0
    assert saved.total.net.money == near(before - after, caching)


@pytest.mark.parametrize("caching", MODELS)
def test_a_turns_saving_is_not_overstated_without_cached_counts(caching):
    library, alone, helped, before, after = both_ways(caching, whole_task)
    _, balance = forecast_of(library, list(map(without_cached_counts, alone)), caching)
    saved = stats_of(library, map(without_cached_counts, helped))
    assert saved.turns_assumed_cached == 8
    assert 0 < saved.total.net.money == pytest.approx(balance.net.money)
    assert balance.net.money <= before - after + 1e-9
    if caching == "last message":
        assert balance.net.money == pytest.approx(before - after)


def test_text_of_many_tokens_is_priced_by_the_providers_counts():
    """Chinese takes about a token for each one and a half characters."""
    library, alone, helped, before, after = both_ways("none", read_needed_later, 1.5)
    _, balance = forecast_of(library, alone, "none")
    assert balance.net.money == pytest.approx(before - after, rel=0.02)
    first_prompt = alone[0].turns[2].usage.input_tokens
    assert stats_of(library, helped).total.made.tokens == pytest.approx(4 * first_prompt, rel=0.01)


def test_audits_give_up_their_share_of_the_turns_that_write():
    library, alone, _, _, _ = both_ways("last message", whole_task)
    (_, plain), (_, audited) = (forecast_of(library, alone, "last message", a) for a in (0, 0.25))
    closing = [run.turns[3].usage for run in alone]
    worth = sum(0.3 * usage.input_tokens + 15 * usage.output_tokens for usage in closing) / 1e6
    assert (audited.audits.turns, audited.made.turns) == (1, 7)
    assert audited.audits.money == pytest.approx(worth / 4)
    assert audited.net.money == pytest.approx(plain.net.money - worth / 4)


def test_a_fork_pays_only_for_the_turns_after_it():
    library, alone, _, _, _ = both_ways("last message", read_needed_half_the_time)
    run = alone[1]
    other = run.turns[-2].model_copy(update={"text": "Cheers, ta"})
    fork = run.model_copy(update={"turns": (*run.turns[:-2], other, run.turns[-1])})
    (paid, once), (paid_too, twice) = (
        forecast_of(library, runs, "last message") for runs in (alone, [*alone, fork])
    )
    last = run.turns[-1].usage
    one_turn = 0.3 * last.cached_tokens + 3.75 * last.cache_write_tokens + 15 * last.output_tokens
    assert paid_too - paid == pytest.approx(one_turn / 1e6)
    assert twice.detours.money - once.detours.money == pytest.approx(0.3 * 1505 / 1e6, rel=0.01)


def test_definitions_of_tools_are_in_each_prompt():
    turns = (Turn(role="user", text="Hi"), Turn(role="assistant", text="Hello")) * 2
    tool = ToolDefinition(name="get_ticket", description="d" * 4000)
    bare, equipped = (bill_of(Episode(turns=turns, tools=tools)) for tools in ((), (tool,)))
    for with_tools, without in zip(equipped.turns, bare.turns, strict=True):
        assert with_tools.tokens.cached - without.tokens.cached == pytest.approx(1000, abs=20)


def test_a_cache_that_expires_after_a_turn_does_not_make_that_turn_dear():
    counts = [(5000, 4000), (6000, 0), (7000, 6000)]
    usages = (Usage(input_tokens=sent, cached_tokens=cached) for sent, cached in counts)
    bill = bill_of(Episode(turns=[Turn(role="assistant", usage=usage) for usage in usages]))
    first, second = bill.skipped(0, output=0), bill.skipped(1, output=0)
    assert (first.cached, first.uncached) == (4000, 1000)
    assert (second.cached, second.uncached) == (6000, 0)


@pytest.mark.parametrize(
    ("result", "growth", "density"),
    [("r" * 8000, 4000, 2), ("ok", 4000, 1), ("r" * 8000, 90_000, 4)],
    ids=["dense text", "unlogged reasoning", "a picture"],
)
def test_only_a_large_result_shows_how_many_tokens_text_takes(result, growth, density):
    first, second = (Usage(input_tokens=sent, output_tokens=20) for sent in (1000, 1000 + growth))
    turns = [
        Turn(role="assistant", calls=(Call(name="get", result=result),), usage=first),
        Turn(role="assistant", text="Done.", usage=second),
    ]
    assert bill_of(Episode(turns=turns)).density == pytest.approx(density, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("characters", "is_made"), [(400, True), (60_000, False)])
def test_a_read_is_made_ahead_only_if_that_lowers_the_bill(characters, is_made, monkeypatch):
    monkeypatch.setitem(RESULTS, "get_queue", "q" * characters)
    provider = Provider("last message")
    runs = [hold(provider, n, ("get_queue",) if n % 8 else ()) for n in range(100, 148)]
    fragments, refusals = compile_fragments(runs, [], POLICY, False, silently)
    assert any(f.pipeline.tools == ["get_queue"] for f in fragments) == is_made
    assert any("add more to the bill" in refusal for refusal in refusals) != is_made
