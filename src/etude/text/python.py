"""Parsing Python, from any thread."""

import ast
import threading

# In Python 3.11.7, two threads in the parser upset its count of depth, and one gets a SystemError.
_PARSING = threading.RLock()


def module_in(source: str) -> ast.Module:
    with _PARSING:
        return ast.parse(source)


def expression_in(source: str) -> ast.Expression:
    with _PARSING:
        return ast.parse(source, mode="eval")
