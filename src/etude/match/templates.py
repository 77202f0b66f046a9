"""The clauses that a pipeline's wordings explain, as a bigram automaton over words and slots.

They explain themselves, and whatever is safely put together from them: each pair of neighbouring
words stood side by side in some wording, and nothing that carried the meaning is left out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from functools import cached_property, reduce
from itertools import pairwise, permutations
from operator import or_

from etude.match.clauses import ASKING, BREAKS, POLITE
from etude.skills.request import Request, escape, pieces_of
from etude.text.lexicon import CAUTION, is_content, names_an_identity, words_among
from etude.text.tokens import name_words, tokenize, words

BREAK = "{}"
"""Between clauses, and at both ends. Slots are `{name}`; a token is never so written."""
QUESTION = "{?}"

_LEADING_COLON = re.compile(r"(?:: +|：)(?=[^\W\d])")  # before words, and not before a value

Symbols = tuple[str, ...]

_NOTHING = {frozenset[str]()}


class Templates:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.slots = request.slots
        written = () if request.is_json else request.wordings
        marked = {_symbols(form) for wording in written for form in (wording, _bare(wording))}
        self._openers = {clause[0] for wording in marked for clause in _questions(wording)}
        self.wordings = set(map(statement, marked))
        # A slot's name may hold the very verb that asks for the task, as `refund_amount` does.
        verbs = {clause[0] for wording in self.wordings for clause in _clauses(wording)}
        self._labels = {word for slot in self.slots for word in name_words(slot)} - verbs
        self.follows: defaultdict[str, set[str]] = defaultdict(set)
        for wording in self.wordings:
            for first, second in pairwise((BREAK, *wording, BREAK)):
                self.follows[first].add(second)
        self.intents = self._content(self.follows)
        self._clauses = {clause for wording in self.wordings for clause in _clauses(wording)}
        counts = (Counter(filter(is_slot, wording)) for wording in self.wordings)
        self._most = reduce(or_, counts, Counter[str]())
        self._needs = self._companions()

    @cached_property
    def keywords(self) -> set[str]:
        """Return the words that carry meaning in most of the wordings."""
        counts = Counter(word for wording in self.wordings for word in self._content(wording))
        return {word for word, count in counts.items() if 2 * count > len(self.wordings)}

    def explains(self, symbols: Symbols) -> bool:
        """Return whether a sequence of symbols, whose pairs are all known, asks for the task."""
        # "Bo takes it?" asks what "Bo takes it" orders.
        if any(clause[0] not in self._openers for clause in _questions(symbols)):
            return False
        symbols = statement(symbols)
        content = self._content(symbols)
        return symbols in self.wordings or (
            all(f"{{{name}}}" in symbols for name, slot in self.slots.items() if slot.required)
            and bool(content)
            and Counter(filter(is_slot, symbols)) <= self._most
            and all(self._is_whole(clause, content) for clause in _clauses(symbols))
        )

    def cues(self) -> set[frozenset[str]]:
        """Return sets of words. Whatever `explains` accepts has all the words of one of them."""
        if self.request.is_json:
            return {frozenset()}
        asks = {}
        for clause in self._clauses:
            always_needed = frozenset.intersection(*self._needs.get(clause, _NOTHING))
            asks[clause] = frozenset(self._content(clause) | always_needed)
        # Some clause has content, and is whole only with the words that a known clause asks for.
        cues = {words for clause, words in asks.items() if self._content(clause)}
        if any(slot.required for slot in self.slots.values()):  # So is some clause with a slot.
            slotted = {words for clause, words in asks.items() if _slots(clause)}
            cues = (cues & slotted) | {a | b for a in cues for b in slotted - cues}
        return cues | {frozenset(filter(str.isalnum, wording)) for wording in self.wordings}

    def may_explain(self, said: Set[str]) -> bool:
        """Return False only if `explains` accepts nothing made of these words. It is quick."""
        return not any(map(said.isdisjoint, self._beside_slots))

    @cached_property
    def _beside_slots(self) -> list[set[str]]:
        """Return, for each side of each required slot, the words of which one stands there."""
        follows, precedes = dict(self.follows), defaultdict(set)
        for first, seconds in follows.items():
            for second in seconds:
                precedes[second].add(first)
        required = {f"{{{name}}}" for name, slot in self.slots.items() if slot.required}
        slots = required.intersection(*self.wordings) if self.wordings else ()
        sides = (_nearest_words(slot, pairs) for slot in slots for pairs in (follows, precedes))
        return list(filter(None, sides))

    def may_be_a_clause(self, clause: Symbols) -> bool:
        """Return whether some other clauses could make it part of a request that is explained."""
        return clause in self._clauses or self._is_whole(clause, self.intents)

    @cached_property
    def _asks(self) -> list[tuple[Symbols, set[str], set[frozenset[str]]]]:
        """Return each known clause that a new one may vary, with its content and its needs."""
        plain = (seen for seen in self._needs if not _is_cautious(seen))
        return [(seen, self._content(seen), self._needs[seen]) for seen in plain]

    def _roles(self, clause: Symbols) -> set[tuple[str, str]]:
        """Return the word before each later slot of a kind, as "into" in "merge A into B"."""
        seen, roles = set[tuple[str, ...]](), set()
        for before, symbol in pairwise((BREAK, *clause)):
            if is_slot(symbol):
                kinds = self.slots[symbol[1:-1]].kinds
                if kinds in seen:
                    roles.add((before, symbol))
                seen.add(kinds)
        return roles

    def _is_whole(self, clause: Symbols, said: set[str]) -> bool:
        """Return whether a clause is or varies a known one, and has the words that it needs."""
        if clause in self._clauses:
            return any(needed <= said for needed in self._needs.get(clause, _NOTHING))
        # Known pairs can add up to a new meaning, so a word of caution needs its very clause.
        if _is_cautious(clause):
            return False
        slots, content, roles = _slots(clause), self._content(clause), self._roles(clause)
        return any(
            its_content <= content and any(needed <= said for needed in needs)
            for seen, its_content, needs in self._asks
            if (_slots(seen) & slots or not slots) and bool(its_content) == bool(content)
            if not roles or self._roles(seen) <= roles
        )

    def _companions(self) -> dict[Symbols, set[frozenset[str]]]:
        """Return, for each clause with a slot, the sets of words that its other clauses had."""
        company = defaultdict(set)
        for wording in self.wordings:
            clauses = _clauses(wording)
            beside = self._content(s for clause in clauses if not _slots(clause) for s in clause)
            for clause in list(filter(_slots, clauses)) or [max(clauses, key=len, default=())]:
                company[clause].add(frozenset(beside.difference(clause)))
        pairs = (pair for sets in company.values() for pair in permutations(sets, 2))
        spare = {word for more, fewer in pairs if fewer < more for word in more - fewer}
        needs = {
            c: {(company_words - spare) or company_words for company_words in sets}
            for c, sets in company.items()
        }
        # "I want my money back" asks for the same after any opening that needs it.
        asks = {company_words for sets in needs.values() if all(sets) for company_words in sets}
        return {clause: asks if all(sets) else {frozenset()} for clause, sets in needs.items()}

    def _content(self, symbols: Iterable[str]) -> set[str]:
        """Return the words that say what is wanted, rather than what a value is called."""
        words = {symbol for symbol in symbols if is_content(symbol)} - self._labels
        return {word for word in words if not names_an_identity(word)}


def is_slot(symbol: str) -> bool:
    return len(symbol) > 2 and symbol[0] == "{" and symbol != QUESTION


def statement(symbols: Symbols) -> Symbols:
    """Return the symbols with one plain break between each clause and the next."""
    return tuple(symbol for clause in _clauses(symbols) for symbol in (BREAK, *clause))[1:]


def _is_cautious(clause: Symbols) -> bool:
    return any(word in CAUTION for word in clause) or bool(words_among("".join(clause), CAUTION))


def _nearest_words(slot: str, neighbours: Mapping[str, set[str]]) -> set[str]:
    """Return the content words nearest to a slot, by breadth-first search past small words.

    Return none at all if a break or a slot may come first.
    """
    reached = list(neighbours[slot])
    for symbol in reached:
        if symbol == BREAK or is_slot(symbol):
            return set()
        if not is_content(symbol):
            reached += neighbours[symbol].difference(reached)
    return set(filter(is_content, reached))


def _bare(wording: str) -> str:
    """Return a wording without its "please" and "can you", which a request need not have."""
    bare = "".join(
        escape(POLITE.sub("", text)) + (f"{{{slot}}}" if slot else "")
        for text, slot in pieces_of(wording)
    )
    if bare == wording or not any(map(is_content, words(re.sub(r"{\w+}", "", bare)))):
        return wording
    return bare.replace("?", ".").replace("？", "。") if ASKING.search(wording) else bare


def _symbols(wording: str) -> Symbols:
    """Return a wording as its tokens, slots and breaks."""
    symbols: list[str] = []
    for literal, slot in pieces_of(wording):
        # The stand-ins keep a mark that touches a slot from looking like the end of a clause.
        text = f"{'0' if symbols else ' '}{literal}{'0' if slot else ' '}"
        breaks = {m.start() - 1 for marks in (BREAKS, _LEADING_COLON) for m in marks.finditer(text)}
        previous = 0
        for token in tokenize(literal):
            if "\n" in literal[previous : token.start]:
                symbols.append(BREAK)
            previous = token.end
            ending = QUESTION if token.text == "?" else BREAK
            symbols.append(ending if token.start in breaks else token.text)
        if "\n" in literal[previous:]:
            symbols.append(BREAK)
        if slot:
            symbols.append(f"{{{slot}}}")
    return tuple(symbols)


def _clauses(symbols: Symbols) -> list[Symbols]:
    breaks = (index for index, symbol in enumerate(symbols) if symbol in (BREAK, QUESTION))
    edges = [-1, *breaks, len(symbols)]
    return [symbols[start + 1 : end] for start, end in pairwise(edges) if end > start + 1]


def _questions(symbols: Symbols) -> list[Symbols]:
    """Return the clauses that end in a question mark."""
    asked = (
        _clauses(symbols[:index]) for index, symbol in enumerate(symbols) if symbol == QUESTION
    )
    return [clauses[-1] for clauses in asked if clauses]


def _slots(symbols: Symbols) -> set[str]:
    return set(filter(is_slot, symbols))
