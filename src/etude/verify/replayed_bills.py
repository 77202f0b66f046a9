"""The bills of replayed conversations, as they were and as they would be with Etude."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from etude.episodes.episode import Episode
from etude.lifecycle.bills import Tokens
from etude.tools.policy import Policy
from etude.verify.bill_changes import BilledReplay, CallSizes
from etude.verify.conversations import ReplayedTurn
from etude.verify.prices import Price
from etude.verify.savings import Balance, Spending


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
        replay = BilledReplay(episode, replayed, self.sizes)
        bill, skipped = replay.bill, replay.skipped
        for turn in bill.turns:
            if turn.place < start:
                continue
            taken, saved = replay.taken_from(turn)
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
        self.carried += sum((tokens for _, tokens in replay.carried(start)), Tokens())

    def balance(self, price: Price | None, audit: float) -> Balance:
        """Return the savings to expect, if this share of the turns that write are audited."""
        audits = Spending.of(audit * self.saved_write_turns, self.saved_by_writes * audit, price)
        made = Spending.of(self.saved_turns, self.saved, price) + -audits
        return Balance(made=made, detours=Spending.of(0, self.carried, price), audits=audits)
