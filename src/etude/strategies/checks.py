"""Step 2: checking conditions. One that cannot be decided suspends its strategy.

It is put to the conversation, then to the facts, then to a model, and last to the user.
"""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from etude.llm.questions import Question
from etude.store.facts import Fact
from etude.strategies.conditions import answered, claim_of, measured, stated, value_in
from etude.strategies.index import IndexedStrategy
from etude.strategies.state import Suspended
from etude.strategies.turn import AdvisorTurn
from etude.text import lexicon
from etude.text.amounts import limit_in
from etude.text.clauses import as_question, is_question, telling_words
from etude.text.numerals import with_digits
from etude.text.tokens import fold
from etude.tools.effects import Work

FACTS = 3
MAX_DECIDED = 40
PATIENCE = 10  # turns
MAX_VALUE = 200  # characters
VARIABLE = re.compile(r"\{(\w+)\}")


class ConditionFinding(BaseModel):
    quote: str
    holds: Literal["yes", "no", "unknown"]


class ConditionFindings(BaseModel):
    findings: list[ConditionFinding]


def take_answer(turn: AdvisorTurn) -> None:
    """Take the message as the answer to one question: the one that the agent has just asked."""
    asked, reply = turn.recent.questions, turn.recent.message
    for pending in turn.asked:
        if asked and not _is_among(pending.need, asked):
            continue
        if variable := VARIABLE.fullmatch(pending.need):
            if reply and not is_question(reply):
                turn.state.values[pending.need] = _one_line(value_in(variable[1], reply) or reply)
        elif (verdict := answered(pending.need, reply)) is not None:
            turn.state.decided[pending.need] = verdict
        return


def ready(turn: AdvisorTurn, entries: Sequence[IndexedStrategy]) -> Work[list[IndexedStrategy]]:
    """Return the entries whose conditions and variables are met. Drop or suspend the rest."""
    claims = {e.name: dict(map(claim_of, e.strategy.conditions)) for e in entries}
    known = {claim: _decide(turn, claim) for own in claims.values() for claim in own}

    def failing(entry: IndexedStrategy) -> list[str]:
        return [c for c, needed in claims[entry.name].items() if known[c] is (not needed)]

    idle = {pending.name for pending in turn.waiting if not pending.question} - turn.raised
    idle |= turn.carried
    live = [entry for entry in entries if entry.name not in idle and not failing(entry)]
    unknown = [claim for entry in live for claim in claims[entry.name] if known[claim] is None]
    known |= yield from _ask_model(turn, list(dict.fromkeys(unknown)))
    decided = turn.state.decided | {
        c: verdict for c, verdict in known.items() if verdict is not None
    }
    turn.state.decided = dict(list(decided.items())[-MAX_DECIDED:])
    passed = []
    for entry in entries:
        undecided = [claim for claim in claims[entry.name] if known[claim] is None]
        if failed := failing(entry):
            turn.rule(entry, "dropped", f'"{failed[0]}" is {str(known[failed[0]]).lower()}')
        elif entry.name in turn.carried:
            passed.append(entry)
        elif needs := undecided or [v for v in variables_of(entry) if not _look_up(turn, v)]:
            _suspend(turn, entry, needs[0])
        else:
            passed.append(entry)
    return passed


def variables_of(entry: IndexedStrategy) -> list[str]:
    if entry.strategy.channel != "building":
        return []
    return [found[0] for found in VARIABLE.finditer(entry.strategy.do)]


def forget_amounts(turn: AdvisorTurn) -> None:
    """Forget claims about amounts: who someone is lasts, but the next order has its own amount."""
    if not any(pending.question for pending in turn.state.suspended):
        turn.state.decided = {c: held for c, held in turn.state.decided.items() if not limit_in(c)}


def _decide(turn: AdvisorTurn, claim: str) -> bool | None:
    recent = turn.recent
    topical = max(turn.topical, 2 if recent.is_a_reply() else 1)
    waiting = {pending.name for pending in turn.waiting if pending.need == claim}
    is_awaited = bool(waiting) and waiting.isdisjoint(turn.raised)
    if is_awaited and claim in turn.state.decided:
        return turn.state.decided[claim]
    verdicts = [stated(claim, recent.message, is_topical=not is_awaited)]
    if _is_among(claim, recent.questions[-1:]):
        verdicts.append(answered(claim, recent.message))
    if length := measured(claim, recent.draft):
        verdicts.append(length[0])
    verdicts.append(turn.state.decided.get(claim))
    if not is_awaited:
        verdicts += [stated(claim, text, is_topical=True) for text in recent.said[1:topical]]
    earlier = [] if limit_in(claim) else [*recent.said[topical:], recent.briefing]
    verdicts += [stated(claim, text) for text in (*recent.results[::-1], *earlier)]
    if all(verdict is None for verdict in verdicts):
        verdicts += [stated(claim, fact.text) for fact in _facts(turn, claim)]
    return next((verdict for verdict in verdicts if verdict is not None), None)


def _ask_model(turn: AdvisorTurn, claims: Sequence[str]) -> Work[dict[str, bool | None]]:
    """Return a model's verdicts on claims. Each counts only with a quotation that is there."""
    if not (claims and turn.has_model):
        return {}
    recent = turn.recent
    facts = dict.fromkeys(fact.dated for claim in claims for fact in _facts(turn, claim))
    lines = [*facts, *(f"User: {text}" for text in recent.said[2:0:-1])]
    lines += [f"Agent: {question}" for question in recent.questions[-1:]]
    lines += [f"User: {recent.message}", *(f"Tool: {result}" for result in recent.results)]
    evidence = [fold(text) for text in (*facts, *recent.said[:3], *recent.results)]

    def check(reply: ConditionFindings) -> str | None:
        return None if len(reply.findings) == len(claims) else f"give {len(claims)} findings"

    listed = "\n".join(f"{n}. {claim}" for n, claim in enumerate(claims, 1))
    data = {"evidence": "\n".join(lines), "claims": listed}
    reply = yield from turn.ask(
        Question("conditions", "agent", data, ConditionFindings, check, 300)
    )
    return {
        claim: finding.holds == "yes"
        for claim, finding in zip(claims, reply.findings if reply else (), strict=False)
        if finding.holds != "unknown" and (quote := fold(finding.quote).strip(' ."'))
        if any(quote in text for text in evidence)
        if not limit_in(claim) or re.search(r"\d", with_digits(quote))
    }


def _look_up(turn: AdvisorTurn, variable: str) -> bool:
    name, values = variable.strip("{}"), turn.state.values
    said = [value_in(name, text) for text in turn.recent.said]
    found = [*said[:1], values.get(variable), *said[1:], value_in(name, turn.recent.briefing)]
    if not any(found):
        found = [value_in(name, fact.text) for fact in _facts(turn, name.replace("_", " "))]
    if value := next(filter(None, found), None):
        values[variable] = _one_line(value)
    return variable in values


def _suspend(turn: AdvisorTurn, entry: IndexedStrategy, need: str) -> None:
    """Suspend a strategy with a question. Once out of retries, it waits a while without asking."""
    before = (
        pending for pending in turn.waiting if (pending.name, pending.need) == (entry.name, need)
    )
    waited = (
        0
        if entry.name in turn.raised
        else next((pending.turns_waited + 1 for pending in before), 0)
    )
    if waited > PATIENCE:
        turn.rule(entry, "dropped", f'"{need}" was never settled')
        return
    question = as_question(need)
    if VARIABLE.fullmatch(need):
        name = need.strip("{}").replace("_", " ")
        question = lexicon.phrases_like(name)["what_is"].format(name)
    turn.rule(entry, "suspended", f"it waits for an answer: {question}")
    others = {pending.question for pending in turn.state.suspended} - {"", question}
    motivation = turn.motivation(entry)
    if waited > motivation.retries or len(others) >= motivation.questions:
        question = ""
    suspended = Suspended(name=entry.name, need=need, question=question, turns_waited=waited)
    turn.state.suspended.append(suspended)


def _facts(turn: AdvisorTurn, text: str) -> list[Fact]:
    """Return the facts that bear on a text, but for the agent's guesses, which settle nothing."""
    found = turn.facts.search(text, FACTS, turn.scope, turn.conversation)
    return [fact for fact in found if fact.author != "agent"]


def _is_among(need: str, questions: Sequence[str]) -> bool:
    about = telling_words(need.replace("_", " "))
    return any(2 * len(about & telling_words(question)) >= len(about) > 0 for question in questions)


def _one_line(value: str) -> str:
    return " ".join(value.split()).rstrip(".。")[:MAX_VALUE]
