"""What a person must approve before an agent is told it in words.

Logs are untrusted, and a model may repeat what one told it. A needless wait costs one approval.
"""

import re
from collections.abc import Collection

from etude.learn.lessons.risks import (
    DELETION,
    FORCE,
    PRIVILEGE,
    SKIPPING,
    UNCLEAR,
    Risk,
    signs_in,
)
from etude.text import lexicon
from etude.text.tokens import fold

_PATTERNS = {
    PRIVILEGE: lexicon.regex("risks.privilege"),
    FORCE: lexicon.regex("risks.force"),
    DELETION: lexicon.regex("risks.deletion"),
    SKIPPING: lexicon.regex("risks.skipping"),
    UNCLEAR: lexicon.regex("risks.unclear"),
}
_PLAIN_IN_PROSE = lexicon.regex("risks.plain_in_prose")
# "Never skip the check" and "never refund without a check" warn against a risk.
_WARNING = lexicon.regex("risks.warning", re.IGNORECASE)


def risks_in_prose(text: str) -> set[Risk]:
    """Return the signs that count in a command, and the ways in which a sentence says the same."""
    text = _WARNING.sub(r"\1mind", text)
    plain = " ".join(fold(text).split())
    found = {risk for risk in signs_in(text) if not _PLAIN_IN_PROSE.fullmatch(risk.sign.lower())}
    return found | {
        Risk(kind, sign[0]) for kind, signs in _PATTERNS.items() for sign in signs.finditer(plain)
    }


def waits_for(risks: Collection[Risk], name: str) -> str | None:
    if not risks:
        return None
    signs = {risk.kind: risk.sign for risk in sorted(risks, reverse=True)}
    does = " and ".join(f'{kind} ("{sign}")' for kind, sign in sorted(signs.items()))
    return f"it came from a log, and perhaps {does}. Read it, then `etude approve {name}`"
