"""The bills of replayed conversations, as they were and as they would be with Etude."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from etude.episodes.episode import Call, Episode
from etude.lifecycle.bills import Bill, Tokens, bill_of, tokens_asking, tokens_of
from etude.tools.policy import Policy
from etude.verify.conversations import ReplayedTurn
from etude.verify.prices import Price
from etude.verify.savings import Balance, Spending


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


@dataclass
class ReplayedBills:
    """Sums over all the conversations."""

    sizes: CallSizes
    paid: Tokens = field(default_factory=Tokens)
    """Without Etude."""
    saved: Tokens = field(default_factory=Tokens)
    saved_by_writes: Tokens = field(default_factory=Tokens)
    """The part of that which an audit gives up."""
    carried: Tokens = field(default_factory=Tokens)
    """The results of detours, and of needed reads until the turn that would have made them."""
    turns: int = 0
    saved_turns: int = 0
    saved_write_turns: int = 0
    counted_turns: int = 0
    """Those whose tokens the log gives."""
    cache_counted_turns: int = 0
    turns_without_tools: int = 0
    """Those with neither a count of tokens nor the definitions of the tools."""

    def add(
        self, episode: Episode, replayed: Sequence[ReplayedTurn], start: int, policy: Policy
    ) -> None:
        """Add a conversation's turns from the place `start` on."""
        bill = bill_of(episode)
        left = {turn.place: turn.left for turn in replayed}
        skipped = {place for place in left if episode.turns[place].calls and not left[place]}
        for turn in bill.turns:
            if turn.place < start:
                continue
            own = episode.turns[turn.place].calls
            taken = [call for call in own if call not in left[turn.place]]
            if turn.place in skipped:
                saved = bill.skipped(turn.place, turn.tokens.output)
            else:
                saved = Tokens(output=min(sum(map(tokens_asking, taken)), turn.tokens.output))
            if any(policy.is_write(call.name) for call in taken):
                self.saved_by_writes += saved
                self.saved_write_turns += turn.place in skipped
            self.paid += turn.tokens
            self.saved += saved
            self.turns += 1
            self.saved_turns += turn.place in skipped
            self.counted_turns += turn.is_counted
            self.cache_counted_turns += turn.is_cache_counted
            self.turns_without_tools += not (bill.is_counted or episode.tools)
        self.carried += _carried(episode, replayed, bill.without(skipped), start, self.sizes)

    def balance(self, price: Price | None, audit: float) -> Balance:
        """Return the savings to expect, if this share of the turns that write are audited."""
        audits = Spending.of(audit * self.saved_write_turns, self.saved_by_writes * audit, price)
        made = Spending.of(self.saved_turns, self.saved, price) + -audits
        return Balance(made=made, detours=Spending.of(0, self.carried, price), audits=audits)


def _carried(
    episode: Episode, replayed: Sequence[ReplayedTurn], bill: Bill, start: int, sizes: CallSizes
) -> Tokens:
    """Return what the calls that skills made add to the turns that the model still makes."""
    places = {id(call): place for place, turn in enumerate(episode.turns) for call in turn.calls}

    def from_place(tokens: float, place: int) -> Tokens:
        if bill.turns_from(place) > bill.turns_from(start):  # It was first read before the fork.
            return bill.readings_again(bill.turns_from(start)) * (tokens * bill.density)
        return bill.carried(tokens, place)

    total = Tokens()
    for turn in replayed:
        for call in turn.made:
            if id(call) in places:  # The agent needed it, so its later turns read it anyway.
                total += from_place(tokens_of(call), turn.place)
                total -= from_place(tokens_of(call), places[id(call)] + 1)
            else:
                total += from_place(sizes.of(call), turn.place)
    return total
