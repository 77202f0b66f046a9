"""Terms as Python expressions: in Python's own words where those mean the same."""

import ast
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum

from etude.dsl.operators import FUNCTIONS
from etude.dsl.terms import Expr, Term, expr, is_op, negation, walk
from etude.runtime.codegen.layout import literal
from etude.runtime.codegen.variables import Variables
from etude.skills.program import function_name
from etude.text.python import expression_in


class Precedence(IntEnum):
    """How tightly an expression holds together."""

    CHOICE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, ATOM = range(8)


Code = tuple[str, Precedence]

REFERENCES = (
    *("slot", "result", "error", "pages", "item", "rounds"),
    *("request", "instructions", "today", "shown", "said", "has_written"),
    *("statement", "assented"),
)
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*"}
_NUMBERS = (*_ARITHMETIC, "count", "sum", "smaller", "larger", "round", "round_half_up")
_LISTS = (
    "list",
    "each",
    "sorted",
    "flat",
    "entries",
    "lines",
    "words",
    "cells",
    "find",
    "pages",
    "rounds",
)
_METHODS = {"lower case": "lower", "upper case": "upper", "title case": "title"}


@dataclass(frozen=True)
class TermWriter(Variables):
    """Writes the terms at one place in a program."""

    def write(self, term: Term, at_least: Precedence = Precedence.CHOICE) -> str:
        """Return a term as Python, in parentheses if it binds less tightly than `at_least`."""
        text, binding = self._code(term)
        return text if binding >= at_least else f"({text})"

    def maybe(self, term: Term) -> str:
        """Return a term as Python that may give None, where that is tested for or fails anyway."""
        if not (isinstance(term, Expr) and term.op in REFERENCES):
            return self.write(term, Precedence.ATOM)
        if term not in self.sure:
            self.unsure.add(term)
        return self.names.get(term, "None")

    def arguments(self, terms: Mapping[str, Term]) -> list[str]:
        """Return keyword arguments, with `**` for one that may be left out or has no plain name."""
        return [
            f"{name}={self.write(term)}"
            if name == function_name(name) and not _may_omit(term)
            else f"**{self.entry(name, term, Precedence.ATOM)}"
            for name, term in terms.items()
        ]

    def entry(self, key: Term, term: Term, at_least: Precedence = Precedence.CHOICE) -> str:
        """Return a dict of one entry, or of none if the value is left out."""
        match term:
            case Expr("omit"):
                return "{}"
            case Expr("if", (test, yes, no)) if _may_omit(term):
                then = self.inside(test).entry(key, yes, Precedence.OR)
                text = f"{then} if {self.write(test, Precedence.OR)} else {self.entry(key, no)}"
                return text if at_least == Precedence.CHOICE else f"({text})"
            case Expr("agree", parts) if _may_omit(term):
                return self.helper("agreed", *(self.entry(key, part) for part in parts))
        return f"{{{self._as_text(key)}: {self.write(term)}}}"

    def items(self, term: Term, item: Expr, uses: Iterable[Term]) -> str:
        """Return the list to loop over, with a check that it is one where that is needed.

        Python would also loop over a text or a dict, unless reading an item's field fails.
        """
        reads_a_field = any(
            part.op == "get" and part.args[0] == item and isinstance(part.args[1], str)
            for use in uses
            for part in walk(use)
        )
        return self.write(term, Precedence.OR) if reads_a_field else self._as_list(term)

    def _code(self, term: Term) -> Code:
        """Return a term as Python, with how tightly it binds."""
        if not isinstance(term, Expr):
            is_negative = isinstance(term, int | float) and term < 0
            return literal(term), Precedence.PRODUCT if is_negative else Precedence.ATOM
        if term.op in REFERENCES:
            text = self.maybe(term)
            is_sure = term in self.sure or term.op in ("error", "has_written")
            return text if is_sure else self.helper("known", text), Precedence.ATOM
        if term in self.names:
            return self.names[term], Precedence.ATOM
        written = (IDIOMS.get(term.op) or TermWriter._imported)(self, term)
        return (written, Precedence.ATOM) if isinstance(written, str) else written

    def _imported(self, term: Expr) -> str:
        """Return a call to the operator in `sandbox`. Three or more arguments are given names."""
        names = inspect.signature(FUNCTIONS[term.op]).parameters.values()
        labels = [f"{p.name}=" for p in names if p.kind is p.POSITIONAL_OR_KEYWORD]
        if len(term.args) < 3 or len(labels) < len(term.args):
            return self.helper(term.op, *map(self.write, term.args))
        given = zip(["", *labels[1:]], term.args, strict=False)
        return self.helper(term.op, *(label + self.write(arg) for label, arg in given))

    def _as_list(self, term: Term) -> str:
        if is_op(term, *_LISTS, "said", "earlier", "calls", "named") or term in self.lists:
            return self.write(term, Precedence.OR)
        return self.helper("as_list", self.maybe(term))

    def _as_number(self, term: Term, at_least: Precedence = Precedence.CHOICE) -> str:
        if _is_number(term):
            return self.write(term, at_least)
        return self.helper("number", self.maybe(term))

    def _as_text(self, term: Term) -> str:
        is_text = isinstance(term, str) or is_op(term, "slot", "text", "one_value")
        if is_text or (is_op(term, "convert") and not _is_number(term)):
            return self.write(term, Precedence.ATOM)
        return self.helper("text", self.maybe(term))

    def _get(self, term: Expr) -> str:
        data, key = term.args
        if isinstance(key, str):
            return f"{self.maybe(data)}[{literal(key)}]"
        if isinstance(key, int):
            return f"{self._as_list(data)}[{key}]"
        return self._imported(term)

    def _over(self, term: Expr) -> tuple[str, "TermWriter"]:
        inner = self.item(term.args[1])
        return inner.names[expr("item", term.args[1])], inner

    def _comprehension(self, term: Expr, value: Term, wanted: Term) -> str:
        name, inner = self._over(term)
        items = self.items(term.args[0], expr("item", term.args[1]), (value, wanted))
        test = "" if wanted is True else f" if {inner.write(wanted, Precedence.OR)}"
        return f"{inner.write(value)} for {name} in {items}{test}"

    def _each(self, term: Expr) -> str:
        collection, name, wanted, value = term.args
        if (wanted, value) == (True, expr("item", name)) and is_op(collection, *_LISTS):
            return self.write(collection, Precedence.ATOM)
        return f"[{self._comprehension(term, value, wanted)}]"

    def _pick(self, term: Expr) -> str:
        collection, name, wanted = term.args
        fitting = expr("each", collection, name, wanted, expr("item", name))
        if term.op == "only":
            return self.helper("only", self.write(collection if wanted is True else fitting))
        items = self._as_list(collection if wanted is True else fitting)
        return f"{items}[{0 if term.op == 'first' else -1}]"

    def _by_key(self, term: Expr) -> str:
        name, inner = self._over(term)
        collection, _, first, second = term.args
        key, wanted = (first, True) if term.op == "sorted" else (second, first)
        given = [self.write(collection), f"key=lambda {name}: {inner.write(key)}"]
        if wanted is not True:
            given.append(f"where=lambda {name}: {inner.write(wanted)}")
        if term.op == "sorted" and second is True:
            given.append("reverse=True")
        return self.helper("ordered" if term.op == "sorted" else term.op, *given)

    def _object(self, term: Expr) -> str:
        entries = (
            f"**{self.entry(key, value, Precedence.ATOM)}"
            if _may_omit(value)
            else self.entry(key, value)[1:-1]
            for key, value in zip(term.args[::2], term.args[1::2], strict=False)
        )
        return f"{{{', '.join(entries)}}}"

    def _text(self, term: Expr) -> str:
        parts = [self._as_text(part) for part in term.args]
        inserted = [
            literal(part.replace("{", "{{").replace("}", "}}"))[1:-1]
            if isinstance(part, str)
            else f"{{{ast.unparse(expression_in(code))}}}"
            for part, code in zip(term.args, parts, strict=True)
        ]
        holes = [text for text, part in zip(inserted, term.args, strict=True) if text != part]
        if all(isinstance(part, str) for part in term.args):
            return literal("".join(map(str, term.args)))
        if any('"' in text for text in inserted) or any(set(h) & set("\\#") for h in holes):
            return f'"".join([{", ".join(parts)}])'  # Python 3.11 has no f-string for these
        return f'f"{"".join(inserted)}"'

    def _convert(self, term: Expr) -> str:
        value, to = term.args
        if to == "number" and _is_number(value):
            return self.write(value, Precedence.ATOM)
        if to == "string":
            return self._as_text(value)
        if to in _METHODS:
            return f"{self._as_text(value)}.{_METHODS[str(to)]}()"
        return self._imported(term)

    def _find(self, term: Expr) -> str:
        labels = zip(("before", "after", "prefix", "length"), term.args[2:], strict=True)
        named = (f"{label}={self.write(value)}" for label, value in labels if value)
        return self.helper("find", *map(self.write, term.args[:2]), *named)

    def _arithmetic(self, term: Expr) -> Code:
        binding = Precedence.PRODUCT if term.op == "multiply" else Precedence.SUM
        left = self._as_number(term.args[0], binding)
        right = self._as_number(term.args[1], Precedence(binding + 1))
        return f"{left} {_ARITHMETIC[term.op]} {right}", binding

    def _round(self, term: Expr) -> str:
        value, digits = self._as_number(term.args[0]), term.args[1]
        if isinstance(digits, int):
            return f"round({value}, {digits})" if digits else f"round({value})"
        return f"round({value}, int({self._as_number(digits)}) or None)"

    def _less(self, term: Expr, holds: bool = True) -> Code:
        (left, right), signs = term.args, ("<", ">") if holds else (">=", "<=")
        if is_turned := not isinstance(left, Expr):
            left, right = right, left
        if _is_number(left) or _is_number(right):
            sides = [self._as_number(side, Precedence.SUM) for side in (left, right)]
        else:
            sides = [self.helper("rank", self.maybe(side)) for side in (left, right)]
        return f" {signs[is_turned]} ".join(sides), Precedence.COMPARISON

    def _not(self, term: Expr) -> Code:
        [inner] = term.args
        if isinstance(inner, Expr) and inner.op == "less" and inner not in self.names:
            return self._less(inner, holds=False)
        if isinstance(inner, Expr) and inner.op == "present" and is_op(inner.args[0], "error"):
            return f"{self.maybe(inner.args[0])} is None", Precedence.COMPARISON
        return f"not {self.write(inner, Precedence.NOT)}", Precedence.NOT

    def _connective(self, term: Expr) -> Code:
        binding, writer, parts = Precedence.AND if term.op == "and" else Precedence.OR, self, []
        for part in term.args:
            parts.append(writer.write(part, Precedence.AND))
            writer = writer.inside(part if term.op == "and" else negation(part))
        text = f" {term.op} ".join(parts) or literal(term.op == "and")
        is_data = any(is_op(part, "get", *REFERENCES) for part in term.args)
        return (f"bool({text})", Precedence.ATOM) if is_data else (text, binding)

    def _present(self, term: Expr) -> Code | str:
        subject, path = term.args[0], list[Term]()
        if is_op(subject, "error"):
            return f"{self.maybe(subject)} is not None", Precedence.COMPARISON
        match subject:
            case Expr("each", (_, _, Expr() as wanted, _)) if subject not in self.names:
                return f"any({self._comprehension(subject, wanted, True)})"
        while isinstance(subject, Expr) and subject.op == "get" and subject not in self.names:
            subject, key = subject.args
            path.insert(0, key)
        is_at_hand = is_op(subject, *REFERENCES) or subject in self.names
        if is_at_hand and not any(isinstance(key, Expr) for key in path):
            return self.helper("has", self.maybe(subject), *map(literal, path))
        return self.helper("exists", f"lambda: {self.write(term.args[0])}")

    def _if(self, term: Expr) -> Code:
        test, yes, no = term.args
        then, otherwise = self.inside(test), self.inside(negation(test))
        text = f"{then.write(yes, Precedence.OR)} if {self.write(test, Precedence.OR)}"
        return f"{text} else {otherwise.write(no)}", Precedence.CHOICE

    def _conversation(self, term: Expr) -> Code | str:
        name = literal(term.name)
        if term.op in ("earlier", "calls"):
            return f"{self.names[expr(term.op)]}[{name}]"
        among = self.names[expr({"called": "earlier", "shows": "shown"}.get(term.op, term.op))]
        return f"{name} in {among}", Precedence.COMPARISON


def _is_number(term: Term) -> bool:
    if isinstance(term, Expr):
        if term.op == "agree":
            return _is_number(term.args[0])
        return term.op in _NUMBERS or (
            term.op == "convert" and term.args[1] in ("number", "ordinal")
        )
    return isinstance(term, int | float) and not isinstance(term, bool)


def _may_omit(term: Term) -> bool:
    return isinstance(term, Expr) and (
        term.op == "omit" or (term.op in ("if", "agree") and any(map(_may_omit, term.args)))
    )


IDIOMS: dict[str, Callable[[TermWriter, Expr], Code | str]] = {
    "get": TermWriter._get,
    "count": lambda w, term: f"len({w._as_list(term.args[0])})",
    "sum": lambda w, term: f"sum({w.helper('number', 'n')} for n in {w._as_list(term.args[0])})",
    "list": lambda w, term: f"[{', '.join(map(w.write, term.args))}]",
    "object": TermWriter._object,
    "each": TermWriter._each,
    **dict.fromkeys(("only", "first", "last"), TermWriter._pick),
    **dict.fromkeys(("least", "greatest", "sorted"), TermWriter._by_key),
    "text": TermWriter._text,
    "convert": TermWriter._convert,
    "find": TermWriter._find,
    **dict.fromkeys(_ARITHMETIC, TermWriter._arithmetic),
    "smaller": lambda w, term: f"min({', '.join(map(w._as_number, term.args))})",
    "larger": lambda w, term: f"max({', '.join(map(w._as_number, term.args))})",
    "round": TermWriter._round,
    "not": TermWriter._not,
    **dict.fromkeys(("and", "or"), TermWriter._connective),
    "present": TermWriter._present,
    "less": TermWriter._less,
    "if": TermWriter._if,
    "agree": lambda w, term: w.helper("agreed", *map(w.write, term.args)),
    "omit": lambda w, term: w.helper("unknown", '"a value is left out where one is needed"'),
    **dict.fromkeys(("open", "composed"), lambda w, term: w.helper("unknown", literal(term.name))),
    **dict.fromkeys(
        ("earlier", "calls", "called", "just_after", "shows"), TermWriter._conversation
    ),
}
