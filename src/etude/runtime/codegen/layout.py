"""Python source as text: literals that stay literals, and lines that fit."""

import io
import math
import tokenize
from collections.abc import Iterator
from itertools import pairwise

WIDTH = 100
INDENT = "    "

_SPLIT_BEFORE = (("for", "if", "else"), ("or",), ("and",), ("+",))


def literal(value: object) -> str:
    """Return a value as Python source, in double quotes where it can be."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, str):
        return repr(value)
    return repr(value) if '"' in value else f'"{_escaped(value)}"'


def docstring(text: str) -> list[str]:
    """Return the lines of a docstring that no text can break out of."""
    lines = [_escaped(line).replace('"""', r"\"\"\"") for line in text.strip().split("\n")]
    if len(lines) == 1 and not lines[0].endswith('"') and len(lines[0]) <= WIDTH - 10:
        return [f'"""{lines[0]}"""']
    return [f'"""{lines[0]}', *lines[1:], '"""']


def indented(lines: list[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def fitted(line: str, is_enclosed: bool = False) -> list[str]:
    """Return one statement or header, broken inside its brackets for as long as it is too wide."""
    code = line.lstrip(" ")
    margin = line[: len(line) - len(code)]
    if len(line) <= WIDTH or not (spans := _bracketed(code)):
        return [line]
    if is_enclosed and len(pieces := _pieces(code, at_commas=False)) > 1:
        return [part for piece in pieces for part in fitted(margin + piece, True)]
    word, _, test = code.partition(" ")
    if word in ("if", "elif", "while") and not is_enclosed and len(_pieces(test[:-1])) > 1:
        return fitted(f"{margin}{word} ({test[:-1]}):")
    start, end = spans[0] if word == "def" else max(spans, key=lambda span: span[1] - span[0])
    inside, deeper = code[start:end], margin + INDENT
    if start + len(margin) >= WIDTH or not inside:
        return [line]
    pieces = [inside] if len(deeper + inside) <= WIDTH else _pieces(inside)
    body = [part for piece in pieces for part in fitted(deeper + piece, True)]
    return [margin + code[:start], *body, margin + code[end:]]


def _escaped(text: str) -> str:
    return "".join(c if c.isprintable() and c != "\\" else repr(c)[1:-1] for c in text)


def _tokens(code: str) -> Iterator[tuple[str, int, int]]:
    """Yield each token with its column and its depth in brackets.

    A bracket has the depth around it.
    """
    depth = 0
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        kind = tokenize.tok_name[token.type]
        text = token.string if kind in ("OP", "NAME") else ""
        depth -= text in (")", "]", "}") or kind == "FSTRING_END"
        yield text, token.start[1], depth
        depth += text in ("(", "[", "{") or kind == "FSTRING_START"


def _bracketed(code: str) -> list[tuple[int, int]]:
    """Return the span inside each outermost pair of brackets."""
    marks = [at for text, at, depth in _tokens(code) if not depth and text and text in "()[]{}"]
    return [(start + 1, end) for start, end in zip(marks[::2], marks[1::2], strict=True)]


def _pieces(code: str, at_commas: bool = True) -> list[str]:
    """Return the code cut at its loosest joints."""
    outer = [(text, at) for text, at, depth in _tokens(code) if not depth]
    commas = [at + 1 for text, at in outer if text == "," and at_commas]
    joints = ([at for text, at in outer if text in words and at] for words in _SPLIT_BEFORE)
    cuts = commas or next(filter(None, joints), [])
    pieces = [code[start:end].strip() for start, end in pairwise([0, *cuts, len(code)])]
    return [*pieces[:-1], f"{pieces[-1]},"] if commas and pieces[-1] else list(filter(None, pieces))
