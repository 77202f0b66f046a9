"""Text that no client runs.

Several clients run !`command`, or a code fence opened with !, as they load a skill. They fill in
placeholders such as $ARGUMENTS first, and an empty one would join the pieces around it.
"""

import re

_GAP = r"(?:\$(?:ARGUMENTS(?:\[\d{1,9}\])?|\d{1,9}|\{\w{1,64}\}))*+"
_INLINE = re.compile(rf"!(?={_GAP}`)")
_FENCE = re.compile(rf"((?:[`~]{_GAP}){{3}})[ \t]*+(?={_GAP}!)")


def inert(text: str) -> str:
    """Return the text with each command that a client would run on loading broken apart."""
    return _FENCE.sub(r"\1text ", _INLINE.sub("! ", text))
