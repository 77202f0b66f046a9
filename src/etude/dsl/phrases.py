"""Terms in plain words."""

import json
from collections.abc import Callable, Mapping, Sequence

from etude.dsl.operators import OPERATORS
from etude.dsl.terms import EXACT, PICKS, Expr, Term, conjuncts, expr, field_name, is_op
from etude.text import lexicon
from etude.text.extraction import LIKE
from etude.text.stemming import singular
from etude.text.tokens import counted, name_words

Names = Mapping[Expr, str]
"""Short names for terms that were introduced earlier, such as "the chosen flight"."""

_VERBS = lexicon.word_set("fields.lookup_verbs")
_FILLERS = lexicon.word_set("fields.lookup_filler")


def phrase(term: Term, names: Names | None = None) -> str:
    """Return a term in words, as a noun phrase if it is a value."""
    return _Speaker(names or {}).say(term)


def condition(term: Term, names: Names | None = None) -> str:
    """Return a condition in words, as a clause."""
    return _Speaker(names or {})._condition(term, holds=True)


def spoken(name: str) -> str:
    """Return an identifier as words: `order_id` is "order id"."""
    return " ".join(name_words(name)) if name.isascii() else name


def subject_of(tool: str) -> str:
    """Return what a read is about: `fetch_invoice_by_id` is about an invoice."""
    parts = name_words(tool.rpartition("__")[2])
    parts = parts[: parts.index("by")] if "by" in parts else parts
    return " ".join(p for p in parts if p not in _VERBS | _FILLERS and not p.isdigit())


def noun_for(collection: Term) -> str:
    """Return what to call one item of a list."""
    name = field_name(collection)
    if is_op(collection, "lines"):
        return "line"
    noun = subject_of(name).split() if name.isascii() else [name]
    if is_op(collection, "result") and _VERBS & set(name_words(name)[1:-1]):
        noun = noun[-1:]  # what comes before the verb names the service
    return "_".join([*noun[:-1], singular(noun[-1])]) if noun else "item"


def listed(texts: Sequence[str], last: str = "and") -> str:
    """Return texts joined as in "a, b and c"."""
    return f"{', '.join(texts[:-1])} {last} {texts[-1]}" if len(texts) > 1 else "".join(texts)


class _Speaker:
    """Words a term by its operator's phrase or, if that has none, by a method found by name.

    The method is `_OPERATOR` for a value, and `_test_OPERATOR` for a condition.
    """

    def __init__(self, names: Names) -> None:
        self.names = names

    def say(self, term: Term) -> str:
        if not isinstance(term, Expr):
            return json.dumps(term, ensure_ascii=False)
        if term in self.names:
            return self.names[term]
        operator = OPERATORS.get(term.op)
        if operator and operator.phrase and not operator.negated:
            return self._fill(operator.phrase, term)
        method: Callable[[Expr], str] | None = getattr(self, f"_{term.op}", None)
        if term.op in PICKS:
            method = self._pick
        return method(term) if method else self._condition(term, holds=True)

    def _fill(self, pattern: str, term: Expr) -> str:
        raw = term.name if term.args and isinstance(term.args[0], str) else ""
        return pattern.format(*map(self.say, term.args), name=spoken(raw), raw=raw)

    def _condition(self, term: Term, holds: bool) -> str:
        if not isinstance(term, Expr):
            return "always" if bool(term) == holds else "never"
        if term.op == "less" and not isinstance(term.args[0], Expr):
            return f"{self.say(term.args[1])} is {'over' if holds else 'at most'} {term.args[0]}"
        if (operator := OPERATORS.get(term.op)) and operator.negated:
            return self._fill(operator.phrase if holds else operator.negated, term)
        if term.op == "open":
            return f"(not known: {term.name})"
        if term.op in ("not", "agree"):
            return self._condition(term.args[0], holds != (term.op == "not"))
        if term.op in ("and", "or"):
            word = "and" if (term.op == "and") == holds else "or"
            return f" {word} ".join(self._operand(part, holds) for part in term.args)
        test: Callable[[Expr, bool], str] | None = getattr(self, f"_test_{term.op}", None)
        return test(term, holds) if test else f"{self.say(term)} is {str(holds).lower()}"

    def _operand(self, term: Term, holds: bool) -> str:
        core = term
        while isinstance(core, Expr) and core.op in ("not", "agree"):
            core = core.args[0]
        said = self._condition(term, holds)
        return f"({said})" if is_op(core, "and", "or") else said

    def _test_present(self, term: Expr, holds: bool) -> str:
        subject = term.args[0]
        if isinstance(subject, Expr) and subject.op == "error":
            return f"{subject.name} {'failed' if holds else 'succeeded'}"
        if isinstance(subject, Expr) and subject.op == "each":
            wanted = subject.args[2]
            inner = self._inside(subject, "it")._condition(wanted, holds=True)
            noun, items = spoken(str(subject.args[1])), self.say(subject.args[0])
            such = "" if wanted is True else f" where {inner}"
            return f"{'there is some' if holds else 'there is no'} {noun} among {items}{such}"
        return f"{self.say(subject)} is {'there' if holds else 'missing or empty'}"

    def _test_one_of(self, term: Expr, holds: bool) -> str:
        values = self._members(term.args[1 if holds else 2])
        if not values:
            return f"{self.say(term.args[0])} is not {self._members(term.args[2 if holds else 1])}"
        return f"{self.say(term.args[0])} is {values}"

    def _test_says(self, term: Expr, holds: bool) -> str:
        if values := self._members(term.args[1 if holds else 2]):
            return f"{self.say(term.args[0])} says {values}"
        return f"{self.say(term.args[0])} does not say {self._members(term.args[1])}"

    def _test_mentioned(self, term: Expr, holds: bool) -> str:
        value, texts, share = term.args
        who = "the user" if is_op(texts, "said") else "the user's last message"
        part = "" if share == 1 else "part of "
        return f"{who} {'mentions' if holds else 'does not mention'} {part}{self.say(value)}"

    def _test_just_after(self, term: Expr, holds: bool) -> str:
        if not term.name:
            return (
                "the user has just spoken" if holds else "a tool has answered since the user spoke"
            )
        return f"{term.name} {'has just answered' if holds else 'was not the last call'}"

    def _members(self, term: Term) -> str:
        members = term.args if isinstance(term, Expr) and term.op == "list" else (term,)
        return listed([self.say(member) for member in members], "or")

    def _inside(self, term: Expr, name: str) -> "_Speaker":
        return _Speaker({**self.names, expr("item", term.args[1]): name})

    def _get(self, term: Expr) -> str:
        of, key = term.args
        owner = self.say(of)
        if isinstance(key, int):
            if isinstance(of, Expr) and of.op in ("cells", "lines"):
                part = "column" if of.op == "cells" else "line"
                return f"{part} {key + 1} of {self.say(of.args[0])}"
            if is_op(of, "words") and key == -1:
                return f"the last of {owner}"
            if is_op(of, "said"):
                return "the user's last message" if key else "the whole request"
            if key == 0:
                return owner if is_op(of, "item") else f"the first of {owner}"
            return f"the latest of {owner}" if key == -1 else f"value {key + 1} of {owner}"
        if not isinstance(key, str):
            return f"the entry for {self.say(key)} in {owner}"
        if isinstance(of, Expr) and of.args[1:] == ("value",) and is_op(of.args[0], "item", *PICKS):
            owner = self.say(of.args[0])  # an entry is spoken of as its value
        if owner == "it" or owner.startswith("its "):
            return f"its {spoken(key)}" if owner == "it" else f"{owner}'s {spoken(key)}"
        if isinstance(of, Expr) and of.args[1:] == ("result",) and is_op(of, "get"):
            return f"the {spoken(key)} from {self.say(of.args[0])}"
        if isinstance(of, Expr) and of.args[1:] == ("arguments",) and is_op(of, "get"):
            return f"the {spoken(key)} passed in {self.say(of.args[0])}"
        if isinstance(of, Expr) and of.op == "result" and of not in self.names:
            return f"the {spoken(key)} from {of.name}"
        return f"the {spoken(key)} of {owner}"

    def _where(self, term: Expr) -> str:
        inner = self._inside(term, "it")
        tests = [inner._condition(test, holds=True) for test in conjuncts(term.args[2])]
        return f" where {' and '.join(tests)}" if tests else ""

    def _each(self, term: Expr) -> str:
        items = self.say(term.args[0]) + self._where(term)
        if term.args[3] is True or term.args[3] == expr("item", term.args[1]):
            return items
        return self._inside(term, "each").say(term.args[3]) + f" of {items}"

    def _sorted(self, term: Expr) -> str:
        key = self._inside(term, "it").say(term.args[2]).removeprefix("its ")
        return f"{self.say(term.args[0])}, {'greatest' if term.args[3] else 'least'} {key} first"

    def _pick(self, term: Expr) -> str:
        items, noun = self.say(term.args[0]), spoken(str(term.args[1]))
        if is_op(term.args[0], "find") and term.args[2] is True:
            return items if term.op == "only" else items.replace("the ", f"the {term.op} ", 1)
        if isinstance(chosen := term.args[0], Expr) and chosen.op == "named":
            among, text = map(self.say, chosen.args)
            if isinstance(calls := chosen.args[0], Expr) and calls.op == "calls":
                return f"the {calls.name} call that {text} is about"
            return f"the one of {among} that {text} names"
        if term.op in ("least", "greatest"):
            key = self._inside(term, "it").say(term.args[3]).removeprefix("its ")
            return f"the {noun} with the {term.op} {key} among {items}{self._where(term)}"
        which = "one" if term.op == "only" else term.op
        return f"the {which} {noun} among {items}{self._where(term)}"

    def _find(self, term: Expr) -> str:
        text, form, before, after, prefix, length = term.args
        if prefix:
            unit = "characters"
            parts = ["the code", "like" if form == LIKE else "starting", self.say(prefix)]
        elif form == "digits":
            unit, parts = "digits", ["the number"]
        else:
            unit, parts = "characters", [f"the {form}"]
        if length:
            parts.append(f"of {length} {unit}")
        if before == "\n" and form == "word":
            parts.append("that comes first")
        if label := str(before).strip():
            parts.append(f"after {self.say(label)}")
        if label := str(after).strip():
            parts.append(f"before {self.say(label)}")
        return " ".join([*parts, f"in {self.say(text)}"])

    def _convert(self, term: Expr) -> str:
        value, to = self.say(term.args[0]), str(term.args[1])
        if to in ("number", "string", "two decimals"):
            return value
        if to == "ordinal":
            return f"the place that {value} names"
        if to == "minutes":
            return f"{value}, in minutes"
        if to == "daytime":
            return f"{value}, as a time of the working day"
        if to in ("first word", "last word"):
            return f"the {to} of {value}"
        return f"{value}, in {to}" if to.endswith("case") else f"{value}, as a {to}"

    def _date_from(self, term: Expr) -> str:
        named, reading = self.say(term.args[0]), str(term.args[1])
        if reading in ("first day", "last day"):
            return f"the {reading} of {named}"
        return f"{named} ({reading})"

    def _add_days(self, term: Expr) -> str:
        start, days = term.args
        if isinstance(days, Expr) and days.op == "multiply" and days.args[1] == -1:
            return f"{self.say(start)} minus {self.say(days.args[0])}, in days"
        if isinstance(days, int) and days < 0:
            return f"{self.say(start)} minus {counted(-days, 'day')}"
        return f"{self.say(start)} plus {self.say(days)} days"

    def _agree(self, term: Expr) -> str:
        exact = [arg for arg in term.args if isinstance(arg, Expr) and arg.args[1:] == (EXACT,)]
        return self.say(exact[0] if exact else term.args[0])

    def _round(self, term: Expr) -> str:
        value, places = self.say(term.args[0]), term.args[1]
        if places == EXACT:
            return value
        return f"{value}, rounded" + (f" to {places} places" if places else "")

    def _text(self, term: Expr) -> str:
        parts = [part if isinstance(part, str) else f"‹{self.say(part)}›" for part in term.args]
        return self.say("".join(parts))

    def _list(self, term: Expr) -> str:
        return f"[{', '.join(map(self.say, term.args))}]"

    def _object(self, term: Expr) -> str:
        pairs = zip(term.args[::2], term.args[1::2], strict=False)
        return "{" + ", ".join(f"{key}: {self.say(value)}" for key, value in pairs) + "}"

    def _lookup(self, term: Expr) -> str:
        key, table = term.args
        parts = table.args if isinstance(table, Expr) else ()
        pairs = zip(parts[::2], parts[1::2], strict=False)
        choices = ", ".join(f"{self.say(value)} for {self.say(case)}" for case, value in pairs)
        return f"going by {self.say(key)}, {choices}"
