"""The model APIs, a module for each: reading a request or a stream, and writing a turn. No I/O."""

from etude.library.traffic.wire.anthropic import MESSAGES
from etude.library.traffic.wire.chat import CHAT
from etude.library.traffic.wire.protocol import Wire
from etude.library.traffic.wire.responses import RESPONSES

WIRES = (CHAT, RESPONSES, MESSAGES)


def wire_at(path: str) -> Wire | None:
    return next((wire for wire in WIRES if wire.route.search(path)), None)
