"""Where a user's own preferences are kept: beside their facts, under an owner of their own.

So they are never written to `skills/`, and whatever forgets a user's facts reaches them too.
"""

from etude.episodes.episode import Scope, applies
from etude.store.facts import Fact, FactRepository, owner_in


def preferences_owner(scope: Scope, conversation: str | None) -> str | None:
    """Return whose preferences are at hand: the user's or, with none named, the conversation's."""
    owner = owner_in(scope, conversation)
    return owner and f"{owner} preferences"


def stored_preferences(facts: FactRepository, scope: Scope, conversation: str | None) -> list[Fact]:
    """Return the preferences that hold in a scope, oldest first."""
    if not (owner := preferences_owner(scope, conversation)):
        return []
    standing = facts.load(owner=owner, superseded_by=None)
    return [preference for preference in standing if applies(preference.scope, scope)]
