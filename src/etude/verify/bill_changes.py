"""What the calls that skills made in one replayed conversation change in its bill."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from etude.episodes.episode import Call, Episode
from etude.lifecycle.bills import BilledTurn, Tokens, bill_of, tokens_asking, tokens_of
from etude.verify.conversations import ReplayedTurn
from etude.verify.prices import Price


class CallSizes:
    """Estimates the tokens of a detour, whose result the log may never have shown."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._by_key: dict[str, int] = {}
        by_tool = defaultdict(list)
        for episode in episodes:
            for call in episode.calls:
                size = self._by_key[call.key] = tokens_of(call)
                by_tool[call.name].append(size)
        self._by_tool = {tool: fmean(sizes) for tool, sizes in by_tool.items()}
        self._of_any = fmean(self._by_key.values() or [0])

    def of(self, call: Call) -> float:
        """Return the size of the same call in the log, or else the mean for its tool or all."""
        return self._by_key.get(call.key) or self._by_tool.get(call.name, self._of_any)


class BilledReplay:
    """A conversation's own bill, and the turns that skills took from it."""

    def __init__(
        self, episode: Episode, replayed: Sequence[ReplayedTurn], sizes: CallSizes
    ) -> None:
        self._episode, self._replayed, self._sizes = episode, replayed, sizes
        self.bill = bill_of(episode)
        self._left = {turn.place: turn.left for turn in replayed}
        self.skipped = {at for at in self._left if episode.turns[at].calls and not self._left[at]}

    def taken_from(self, turn: BilledTurn) -> tuple[list[Call], Tokens]:
        """Return the calls of a model's turn that skills made, and what that saves."""
        own = self._episode.turns[turn.place].calls
        taken = [call for call in own if call not in self._left[turn.place]]
        if turn.place in self.skipped:
            return taken, self.bill.skipped(turn.place, turn.tokens.output)
        return taken, Tokens(output=min(sum(map(tokens_asking, taken)), turn.tokens.output))

    def carried(self, start: int = 0) -> Iterator[tuple[Call, Tokens]]:
        """Yield each call that a skill made, with what it adds to the model's remaining turns."""
        bill, turns = self.bill.without(self.skipped), self._episode.turns
        places = {id(call): place for place, turn in enumerate(turns) for call in turn.calls}

        def from_place(tokens: float, place: int) -> Tokens:
            if bill.turns_from(place) > bill.turns_from(start):  # First read before the fork
                return bill.readings_again(bill.turns_from(start)) * (tokens * bill.density)
            return bill.carried(tokens, place)

        for turn in self._replayed:
            for call in turn.made:
                if id(call) in places:  # The agent needed it, so its later turns read it anyway.
                    size, needed_from = tokens_of(call), places[id(call)] + 1
                    yield call, from_place(size, turn.place) - from_place(size, needed_from)
                else:
                    yield call, from_place(self._sizes.of(call), turn.place)

    def gains(self, price: Price) -> defaultdict[str, float]:
        """Return the money that each call saves or loses, by the call's key."""
        gains = defaultdict[str, float](float)
        for taken, saved in map(self.taken_from, self.bill.turns):
            for call in taken:
                gains[call.key] += price.of(saved) / len(taken)
        for call, tokens in self.carried():
            gains[call.key] -= price.of(tokens)
        return gains
