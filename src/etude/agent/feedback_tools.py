"""Tools with which another agent teaches, keeps facts and gives feedback, all in its own name."""

from collections.abc import Callable
from dataclasses import replace

from etude.agent.skill_edits import author_in
from etude.agent.skill_files import require_usable, skill_in_scope
from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.lifecycle.feedback import give_feedback
from etude.memory.reconcile import fingerprint
from etude.store.facts import Fact, owner_in
from etude.strategies.advisor import Advisor
from etude.strategies.normalise import checked_rules, normalise
from etude.strategies.reconcile import StrategyOrigin

CHANNEL = "mcp"
"""Where no user is named, the agents of a scope share facts as one conversation would.

A fact for everyone would reach every user's prompt, and only a person may store one.
"""
FACTS_FOUND = 10
MAX_RULES = 10  # in one call

SOURCES = {"user": "the user said so", "person": "from a person", "agent": "an agent's, unchecked"}


def contribution_tools(advisor: Advisor, scope: Scope) -> list[Callable[..., str]]:
    """Return the tools, documented for a model. They raise EtudeError for its mistakes."""
    scope, store, facts = dict(scope), advisor.store, advisor.facts

    def teach(sentence: str) -> str:
        """Propose a short lesson for later tasks. It takes effect only if a person approves it.

        Args:
            sentence: When to do what, such as "When you add a migration, update docs/schema.md."
        """
        rules = checked_rules(store.redactor().text(sentence))
        if len(rules) > MAX_RULES:
            raise EtudeError(f"Teach at most {MAX_RULES} sentences at a time.")
        keeper = replace(advisor.keeper(scope), models=None)
        origin = StrategyOrigin(author_in(scope), "Proposed by an agent.", is_candidate=True)
        offered = [keeper.offer(normalise(rule), origin) for rule in rules]
        return "\n".join(
            f"Saved {saved.name} as a candidate. It is not used until a person approves it."
            if saved
            else f'Nothing new was saved: "{rule}" has been proposed or taught before.'
            for rule, saved in zip(rules, offered, strict=True)
        )

    def fact_search(query: str) -> str:
        """Find what is known about the user or their environment, with the source of each fact.

        Args:
            query: A question, or a few words.
        """
        found = facts.search(query, FACTS_FOUND, scope, CHANNEL)
        lines = (f"- {fact.text} ({SOURCES[fact.author]}, as of {fact.date})" for fact in found)
        return "\n".join(lines) or "No fact matches."

    def fact_add(text: str) -> str:
        """Keep a lasting fact about the user or their environment. It is marked as an agent's.

        Args:
            text: One sentence that will make sense by itself. No secrets.
        """
        owner = owner_in(scope, CHANNEL)
        assert owner
        for known in facts.standing(owner, scope):
            if fingerprint(known.text) == fingerprint(text):
                return f"That is already fact {known.id}."
        fact = facts.add(Fact(text, owner, scope, "agent", source="an MCP call"))
        return f"Stored as fact {fact.id}, marked as an agent's."

    def feedback(name: str, helped: bool, note: str = "") -> str:
        """Say whether a skill that you followed helped. It is kept as an agent's opinion.

        Args:
            name: The skill's name.
            helped: False if it was wrong, out of date or of no use.
            note: What happened, and what would have been better.
        """
        with store.reading() as db:
            skill = skill_in_scope(db, scope, name)
        require_usable(skill)
        give_feedback(store, None, helped, note, skill.name, scope, said_by="agent")
        return f"Kept as an agent's feedback on {skill.name}."

    return [teach, fact_search, fact_add, feedback]
