"""The source of a fragment, and of its users. All else in their files stays as it was written."""

import ast
import io
import textwrap
import tokenize

from etude.labs.refactor.extract import CodeFragment
from etude.runtime.codegen.layout import WIDTH, docstring, fitted, indented, literal


def fragment_source(fragment: CodeFragment, name: str, description: str) -> str:
    header, *body = _double_quoted(fragment.function(name)).split("\n")
    imports = fragment.uses[0].imports
    lines = [
        *([*imports, "", ""] if imports else []),
        *fitted(header),
        *indented(docstring(textwrap.fill(description, WIDTH - 10))),
        *(part for line in body for part in fitted(line)),
    ]
    return "\n".join([*lines, ""])


def user_source(fragment: CodeFragment, name: str, skill: str) -> str:
    uses = [use for use in fragment.uses if use.place.skill == skill]
    lines = uses[0].program.source.encode().split(b"\n")  # `ast` counts columns in bytes
    for use in sorted(uses, key=lambda u: (u.nodes[0].lineno, u.nodes[0].col_offset), reverse=True):
        first, last = use.nodes[0], use.nodes[-1]
        end = last.end_lineno or last.lineno
        before, after = (
            lines[first.lineno - 1][: first.col_offset],
            lines[end - 1][last.end_col_offset :],
        )
        call = _double_quoted(fragment.call(use, name))
        lines[first.lineno - 1 : end] = [before + call.encode() + after]
    return b"\n".join(lines).decode()


def _double_quoted(code: str) -> str:
    """Return the code with double quotes, since `ast.unparse` writes single ones."""
    lines = code.split("\n")
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(code).readline))):
        (row, start), (last_row, end) = token.start, token.end
        if token.type == tokenize.STRING and token.string[0] == "'" and row == last_row:
            text = literal(ast.literal_eval(token.string))
            lines[row - 1] = lines[row - 1][:start] + text + lines[row - 1][end:]
    return "\n".join(lines)
