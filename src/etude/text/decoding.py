"""Bytes to text, and text that can be stored."""

import io
import json


def encoding_of(content: bytes) -> str:
    """Return UTF-8, UTF-16 or UTF-32 as a codec's name, judged by the first four bytes.

    Windows editors and PowerShell write all three. The codec drops a byte-order mark.
    """
    return json.detect_encoding(content[:4])


def is_utf8(content: bytes) -> bool:
    """Return whether the first bytes are those of UTF-8, and not of UTF-16 or UTF-32."""
    return encoding_of(content) in ("utf-8", "utf-8-sig")


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Return a file's text, with no byte-order mark and with every line ending in a line feed.

    Raises UnicodeDecodeError for what is not Unicode, unless `errors` is "replace".
    """
    return io.TextIOWrapper(io.BytesIO(content), encoding_of(content), errors).read()


def storable(text: str) -> str:
    """Return the text with U+FFFD in place of each lone surrogate.

    Half of an emoji, which a cut string leaves behind, is valid JSON but not valid UTF-8.
    """
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
