"""A conversation with an agent that has strategies and facts, and no tools."""

from etude.episodes.episode import Scope, Turn
from etude.llm.models import Models
from etude.memory.dialogue import Dialogue
from etude.strategies.advisor import Advice, Advisor
from etude.tools.effects import perform


class Chat:
    def __init__(self, advisor: Advisor, models: Models, scope: Scope, conversation: str) -> None:
        self._advisor, self._models = advisor, models
        self._scope, self._conversation = scope, conversation
        self._dialogue = Dialogue(advisor.facts, scope, conversation)
        self._turns = self._dialogue.turns

    def exchange(self, message: str) -> tuple[Advice, str | None]:
        """Return the advice and the reply. With no model, the advice's questions count as asked."""
        turns = [*self._turns, Turn(role="user", text=message)]
        advice, reply = self._advisor.advise(turns, self._scope, self._conversation), None
        if self._models.has("agent"):
            data = {"strategies": advice.text} if advice.text else {}
            reply = perform(self._dialogue.reply(message, "chat", data), self._models.metered())
        self._turns = [
            *turns,
            Turn(role="assistant", text=reply or " ".join(advice.questions) or "…"),
        ]
        return advice, reply
