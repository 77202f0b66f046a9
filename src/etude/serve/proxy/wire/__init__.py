"""The model APIs, a module for each: reading a request or a stream, and writing a turn. No I/O."""

from etude.serve.proxy.wire.anthropic import MESSAGES
from etude.serve.proxy.wire.chat import CHAT
from etude.serve.proxy.wire.protocol import Wire
from etude.serve.proxy.wire.responses import RESPONSES

WIRES = (CHAT, RESPONSES, MESSAGES)


def wire_at(path: str) -> Wire | None:
    return next((wire for wire in WIRES if wire.route.search(path)), None)
