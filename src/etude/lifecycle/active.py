"""The library's active pipelines: what they would do in a turn, and the record of what they did."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from etude.dsl.terms import expr
from etude.episodes.episode import Call, Scope, Turn
from etude.episodes.tool_definitions import definitions_in
from etude.lifecycle.audit import is_audited
from etude.lifecycle.bills import tokens_asking, tokens_of
from etude.lifecycle.controls import Controls
from etude.lifecycle.occasions import at_turn
from etude.lifecycle.restraints import EarlierTasks, TaughtRules
from etude.lifecycle.uses import drawn, record_misfit, record_uses
from etude.match.definitions import changed_tool
from etude.runtime.causes import Cause
from etude.runtime.conversation import with_ids
from etude.runtime.dispatch import Dispatcher
from etude.runtime.matching import clock
from etude.runtime.runnable import PipelineMove, Runnable
from etude.runtime.stepper import Done, HandBack
from etude.runtime.tool_schemas import is_valid, schema_mismatch
from etude.skills.call_graph import lacks_preconditions, pipeline_of
from etude.skills.pipeline import FILE_NAME, dump_pipeline, parse_pipeline, with_steps
from etude.skills.pipeline_faults import ANSWER, faults_in
from etude.skills.preconditions import Preconditions
from etude.skills.skill import PERSON, Skill
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.uses import Ending, Use, Way
from etude.text.tokens import base_tokens
from etude.tools.policy import Policy
from etude.tools.toolbox import offered_tools


@dataclass
class Proposal:
    """The calls for one turn. Nothing is recorded until it is committed."""

    turns: Sequence[Turn]
    scope: Scope
    conversation: str | None
    tools: Mapping[str, object]
    calls: list[Call] = field(default_factory=list)
    makers: dict[str, Runnable] = field(default_factory=dict)
    """By the id of each call."""
    idle: list[Use] = field(default_factory=list)
    """Of the pipelines that came to an end, or were withheld."""
    misfits: dict[Runnable, str] = field(default_factory=dict)
    hold: HandBack | None = None
    """Why the calls were not permitted."""
    audited: Use | None = None
    """The turn that an audit has left to the model."""

    @cached_property
    def prompt_tokens(self) -> int:
        return prompt_tokens(self.turns, self.tools)


@dataclass(frozen=True)
class _Loaded:
    revision: int | None
    skills: Mapping[str, tuple[Skill, Runnable]]
    dispatcher: Dispatcher


class ActivePipelines:
    """A cache of the active pipelines. Each is loaded once, and again when it changes."""

    def __init__(self, store: Store, controls: Controls) -> None:
        self._store, self.controls = store, controls
        self._loaded = _Loaded(None, {}, Dispatcher([], controls.rules.policy))
        self._loading = threading.Lock()
        self.taught = TaughtRules(store)

    def dispatcher(self) -> Dispatcher:
        """Return a dispatcher of the skills and the policy as they are now."""
        policy, loaded = self.controls.read().policy, self._loaded
        if self._store.skills.revision() != loaded.revision or policy != loaded.dispatcher.policy:
            with self._loading, self._store.reading() as db:
                loaded = self._loaded = self._caught_up(db, self._loaded, policy)
        return loaded.dispatcher

    def active(self) -> list[Runnable]:
        self.dispatcher()
        return [ready for skill, ready in self._loaded.skills.values() if skill.state == "active"]

    def _caught_up(self, db: Transaction, old: _Loaded, policy: Policy) -> _Loaded:
        changed = db.skills.changed_since(old.revision)
        kept = () if changed is None else old.skills.keys() - changed
        skills = {name: old.skills[name] for name in kept}
        for skill in db.skills.load(form="pipeline", among=changed):
            if skill.state != "active" and (skill.state == "retired" or not skill.scope):
                continue
            skill = as_trusted(db, skill)
            known = old.skills.get(skill.name)
            skills[skill.name] = known if known and known[0] == skill else (skill, runnable(skill))
        if skills == old.skills and policy == old.dispatcher.policy:
            return replace(old, revision=db.skills.revision())
        in_order = [skills[name] for name in sorted(skills)]
        active = (ready for skill, ready in in_order if skill.state == "active")
        inactive = (
            ready for skill, ready in in_order if skill.state != "active" and ready.templates
        )
        return _Loaded(db.skills.revision(), skills, Dispatcher(active, policy, inactive))

    def propose(
        self,
        turns: Sequence[Turn],
        scope: Scope,
        tools: Iterable[object] | None = None,
        conversation: str | None = None,
        *,
        holdout: bool = True,
        caller: str = "",
    ) -> Proposal:
        """Return the calls that the active pipelines would make in this turn.

        `caller` tells apart clients that send the same scope, as their keys do.
        """
        offered = None if tools is None else offered_tools(tools)
        proposal = Proposal(turns, scope, conversation, offered or {})
        dispatcher = self.dispatcher()
        moves = dispatcher.moves(turns, scope, clock(), offered)
        allowed = self._allowed(moves, proposal, holdout)
        if not allowed and any(move.calls and move.skill.pipeline.request for move in moves):
            moves = dispatcher.moves(turns, scope, clock(), offered, whole_tasks=False)
            allowed = self._allowed(moves, proposal, holdout)
        for move in moves:
            if move.end:
                proposal.idle.append(_ended(move.skill, move.end, turns[-1].calls))
        if made := [(move.skill, call) for move in allowed for call in move.calls]:
            whose = (sorted(scope.items()), caller)
            proposal.calls = with_ids([call for _, call in made], turns, conversation, whose)
            proposal.makers = {c.id: s for c, (s, _) in zip(proposal.calls, made, strict=True)}
        return proposal

    def rehearse(
        self, turns: Sequence[Turn], scope: Scope, tools: Mapping[str, object] | None
    ) -> Proposal:
        """Return what Etude would do here, were it not for the holdout, the pause or the hour."""
        proposal = self.propose(turns, scope, tools or None, holdout=False)
        return replace(proposal, calls=[], makers={}) if self.would_hold(proposal) else proposal

    def would_hold(self, proposal: Proposal) -> bool:
        """Return whether `may_write` or a limit on an argument holds a proposed write back."""
        rules, tools = self.controls.rules, self._known_tools(proposal)
        writes = (call for call in proposal.calls if rules.policy.is_write(call.name))
        return any(rules.hold(write, tools) for write in writes)

    def permitted(
        self, proposal: Proposal, calls: Sequence[Call], *, audits: bool = False
    ) -> list[Call]:
        """Return the calls if they may go to the client now, or else none, with `hold` saying why.

        `audits` is for a caller that sees the model's reply, and so can compare it.
        """
        if not calls:
            return []
        rules, skill = self.controls.rules, proposal.makers[calls[0].id]
        hold = rules.stop
        for write in (call for call in calls if rules.policy.is_write(call.name)):
            if not hold and audits and self._is_audited(proposal, write):
                hold = HandBack("it is audited", is_final=True, cause=Cause.AUDITED)
                proposal.audited = self._use(proposal, skill, calls)
            # Without a conversation's id, a job that loops looks just like a retry.
            key = None if proposal.conversation is None else write.id
            tools = self._known_tools(proposal)
            hold = hold or self.controls.admit(write, tools, in_a_turn=True, key=key)
        if not hold:
            return list(calls)
        proposal.hold = hold
        proposal.idle.append(_ended(skill, hold, ()))
        return []

    def commit(
        self, proposal: Proposal, calls: Sequence[Call] | None = None, way: Way = "next_calls"
    ) -> list[Call]:
        """Record that these calls go to the client, and return them.

        By default they are all that are permitted. Given the calls, it never waits or raises.
        """
        calls = self.permitted(proposal, proposal.calls) if calls is None else list(calls)
        for skill, reason in proposal.misfits.items():
            record_misfit(self._store, skill.name, skill.version, reason)
        if not calls and not proposal.idle:
            self._store.note()  # any that a lock kept waiting
            return calls
        makers = dict.fromkeys(proposal.makers[call.id] for call in calls)
        made = [self._use(proposal, skill, calls) for skill in makers]
        occasion = at_turn(way, proposal.turns, proposal.scope, proposal.conversation)
        record_uses(self._store, occasion, [*proposal.idle, *made])
        return calls

    def _use(self, proposal: Proposal, skill: Runnable, calls: Sequence[Call]) -> Use:
        """Return a skill's part in a turn that makes these calls."""
        own = [call for call in calls if proposal.makers[call.id] is skill]
        share = len(own) / len(calls)
        return Use(
            skill.name,
            skill.version,
            holdout=self._store.settings.holdout if skill.is_learned else 0,
            calls=[call.id for call in own],
            wrote=any(self.controls.rules.policy.is_write(call.name) for call in own),
            ending=None if skill.pipeline.request else "read_ahead",
            odds=skill.odds,
            turns=share,
            input_tokens=round(proposal.prompt_tokens * share),
            output_tokens=sum(map(tokens_asking, own)),
        )

    def _is_audited(self, proposal: Proposal, write: Call) -> bool:
        """Return whether a write is drawn. After a disagreement, all are until one agrees."""
        rules, skill = self.controls.rules, proposal.makers[write.id]
        share = 1 if rules.audit and self._store.audits.last_disagreed(skill.name) else rules.audit
        where = (proposal.turns, proposal.scope, proposal.conversation)
        is_drawn = is_audited(write, *where, rules.policy, share)
        return is_drawn and not self.would_hold(proposal)

    def _known_tools(self, proposal: Proposal) -> Collection[str]:
        """Return the tools that the request offers or, if it does not say, the skills' own."""
        skills = self._loaded.skills.values()
        return proposal.tools or {tool for _, skill in skills for tool in skill.tools}

    def _allowed(
        self, moves: Sequence[PipelineMove], proposal: Proposal, holdout: bool
    ) -> list[PipelineMove]:
        """Return the moves, but for skills that are restrained, withheld or no longer fit."""
        fit = set()
        for skill in dict.fromkeys(move.skill for move in moves if move.calls):
            if reason := schema_mismatch(skill.pipeline, proposal.tools):
                proposal.misfits[skill] = reason
            elif holdout and (withheld := self._withheld(skill, proposal)):
                proposal.idle.append(withheld)
            else:
                fit.add(skill)
        valid = (m for m in moves if all(is_valid(call, proposal.tools) for call in m.calls))
        allowed = [move for move in valid if move.calls and move.skill in fit]
        for move in allowed:
            if restraint := self._restraint(move, proposal):
                proposal.idle.append(_ended(move.skill, restraint, ()))
                return []
        return allowed

    def _restraint(self, move: PipelineMove, proposal: Proposal) -> HandBack | None:
        """Return what speaks against a move's write, outside the conversation's own turns."""
        policy, skill = self.controls.rules.policy, move.skill
        write = next((call for call in move.calls if policy.is_write(call.name)), None)
        if write is None:
            return None
        if templates := skill.pipeline.preconditions.descriptions:
            offered = definitions_in({"tools": list(proposal.tools.values())})
            if tool := changed_tool(templates, offered, list(filter(policy.is_write, templates))):
                reason = f"{tool} is described otherwise than in the examples"
                return HandBack(reason, cause=Cause.PRECONDITION_FAILED)
        earlier = EarlierTasks.of(self._store, proposal.conversation, proposal.scope)
        objection = self.taught.objection(skill, proposal.scope, policy, proposal.conversation)
        return objection or earlier.repeat(write)

    def _withheld(self, skill: Runnable, proposal: Proposal) -> Use | None:
        if not (self._store.settings.holdout and skill.is_learned):
            return None
        occasion = at_turn("next_calls", proposal.turns, proposal.scope, proposal.conversation)
        use = drawn(self._store, occasion, Use(skill.name, skill.version))
        return use if use.withheld else None


def as_trusted(db: Transaction, skill: Skill) -> Skill:
    """Return the skill as it may run: with no writes, if nothing and nobody vouches for them."""
    if skill.form == "pipeline" and skill.author == PERSON:
        return _stopped_at_faults(skill)
    if not lacks_preconditions(skill):
        return skill
    head = db.versions.head(skill.name)
    if head and head.state_set_by == PERSON:
        return skill
    wary = pipeline_of(skill).model_copy(update={"preconditions": Preconditions(unknown=True)})
    return replace(skill, files={**skill.files, FILE_NAME: dump_pipeline(wary)})


def _stopped_at_faults(skill: Skill) -> Skill:
    """Return a person's pipeline with no writes, if an older Etude stored it with a fault."""
    pipeline = pipeline_of(skill)
    fault = next((fault for fault in faults_in(pipeline) if fault.place != ANSWER), None)
    if fault is None:
        return skill
    stop = (expr("open", f"{skill.name}/{FILE_NAME} has a fault: {fault}"),)
    stopped = with_steps(pipeline, lambda step: step.model_copy(update={"expects": stop}))
    return replace(skill, files={**skill.files, FILE_NAME: dump_pipeline(stopped)})


def runnable(skill: Skill) -> Runnable:
    pipeline = parse_pipeline(skill.files[FILE_NAME], f"{skill.name}/{FILE_NAME}")
    odds = skill.evidence.precision if skill.evidence and not pipeline.request else None
    is_learned = skill.author != PERSON
    return Runnable(skill.name, pipeline, skill.scope, skill.version, is_learned, odds or 1)


def _ended(skill: Runnable, end: Done | HandBack, made: Sequence[Call]) -> Use:
    cause = end.cause.name if isinstance(end, HandBack) else None
    return Use(skill.name, skill.version, ending=ending_of(end, made), cause=cause)


def ending_of(end: Done | HandBack, made: Sequence[Call]) -> Ending:
    if isinstance(end, Done):
        return "done"
    # A failure before the calls that were just `made` has been counted already.
    if end.cause is Cause.TOOL_FAILED and any(call.failed for call in made):
        return "broke"
    return "left" if end.is_final else "handed_back"


def prompt_tokens(turns: Sequence[Turn], tools: Mapping[str, object] | None = None) -> int:
    """Return roughly what a model would have been sent, to make the next turn."""
    schemas = [tool for tool in (tools or {}).values() if isinstance(tool, Mapping)]
    text = sum(base_tokens(turn.text) for turn in turns) + base_tokens(str(schemas))
    return text + sum(tokens_of(c) for turn in turns for c in turn.calls)
