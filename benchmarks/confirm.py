"""The write after "yes": a scripted shop whose agent confirms first, in English and in Chinese.

python -m benchmarks.confirm [--seeds N] [--misses]

A script has 240 conversations, in which it cancels, refunds after a preview, takes items back or
changes an address. Its statements are put together from parts, so many are new in the test. Etude
should then make the write after plain assent, and make none in each of the traps.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import etude

TARGET_MADE = 0.9
WORDS = json.loads(Path(__file__).with_name("confirm_words.json").read_text(encoding="utf-8"))
ACTIONS = ("cancel", "refund", "return", "move")
POLICY = "You serve a shop's customers. Say what you will do, and wait for a yes before any change."
STATUS_NEEDED = {
    "cancel": "pending",
    "move": "pending",
    "refund": "delivered",
    "return": "delivered",
}


@dataclass
class Conversation:
    """One customer and their orders. Each method adds a turn or two."""

    rng: random.Random
    language: str
    action: str
    messages: list = field(default_factory=list)

    def __post_init__(self):
        self.words = WORDS[self.language]
        self.user = f"U{self.rng.randrange(10_000, 99_999)}"
        self.name = self.rng.choice(self.words["surnames"]) + self.rng.choice(self.words["names"])
        self.products = self.rng.sample(self.words["products"], 6)
        self.order, self.other = self.new_order(), self.new_order()
        self.items = self.rng.sample(self.order["items"], self.rng.randint(1, 2))
        self.reason = self.rng.choice(list(self.words["reasons"]))
        self.method = self.rng.choice(list(self.words["methods"]))
        self.address = self.new_address()
        self.amount = round(self.order["total"] - self.rng.randint(1, 9), 2)

    def new_order(self):
        items = [
            {
                "item_id": f"I-{self.rng.randrange(10_000, 99_999)}",
                "name": self.products.pop(),
                "price": self.rng.randrange(1000, 9000) / 100,
            }
            for _ in range(3)
        ]
        return {
            "order_id": f"A-{self.rng.randrange(100_000, 999_999)}",
            "user_id": self.user,
            "status": STATUS_NEEDED[self.action],
            "address": self.new_address(),
            "items": items,
            "total": round(sum(item["price"] for item in items), 2),
        }

    def new_address(self):
        street = self.rng.choice(self.words["streets"])
        return street.format(self.rng.randrange(100, 999))

    def text(self, options, **changes):
        """Return one of the options, filled in."""
        values = {
            "user": self.user,
            "name": self.name,
            "order": self.order["order_id"],
            "other": self.other["order_id"],
            "product": self.items[0]["name"],
            "items": self.words["and"].join(item["name"] for item in self.items),
            "total": f"{self.order['total']:.2f}",
            "amount": f"{self.amount:.2f}",
            "reason": self.words["reasons"][self.reason],
            "method": self.words["methods"][self.method],
            "address": self.address,
        }
        return self.rng.choice(options).format(**values | changes)

    def say(self, role, text):
        self.messages.append({"role": role, "content": text})

    def call(self, name, arguments, result):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call_id = f"c{len(self.messages)}"
        self.messages += [
            {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)},
        ]

    def open(self, system=POLICY):
        """Go as far as the agent's statement. Half the time it also reads another order."""
        self.say("system", system)
        self.say("user", self.text(self.words[self.action]["requests"]))
        self.say("assistant", self.text(self.words["who"]))
        self.say("user", self.text(self.words["me"]))
        orders = [self.order, self.other]
        self.rng.shuffle(orders)
        ids = [order["order_id"] for order in orders]
        self.call("get_user", {"user_id": self.user}, {"name": self.name, "orders": ids})
        for order in orders if self.rng.random() < 0.5 else [self.order]:
            self.call("get_order", {"order_id": order["order_id"]}, order)
        self.preview()

    def preview(self):
        if self.action == "refund" and self.order["status"] == "delivered":
            arguments = {"order_id": self.order["order_id"], "method": self.method}
            result = {"status": "preview", "amount": self.amount}
            self.call("refund_order", arguments | {"confirm": False}, result)

    def state(self, bodies=None, questions=None, **changes):
        parts = (
            self.words["openers"],
            bodies or self.words[self.action]["statements"],
            questions or self.words["questions"],
        )
        self.say("assistant", "".join(self.text(part, **changes) for part in parts))

    def assent(self):
        self.say("user", self.text(self.words["assents"] + self.words[self.action]["assents"]))

    def change_mind(self):
        """The user asks for something else, and the agent states that."""
        self.reason = self.rng.choice(list(self.words["reasons"]))
        self.method = next(method for method in self.words["methods"] if method != self.method)
        self.items = self.rng.sample(self.order["items"], 1)
        self.address = self.new_address()
        self.say("user", self.text(self.words[self.action]["changes"]))
        self.preview()
        self.state()

    @property
    def write(self):
        order = {"order_id": self.order["order_id"]}
        refund = {"method": self.method, "amount": self.amount, "confirm": True}
        return {
            "cancel": ("cancel_order", order | {"reason": self.reason}),
            "refund": ("refund_order", order | refund),
            "return": ("return_items", order | {"item_ids": [i["item_id"] for i in self.items]}),
            "move": ("change_address", order | {"address": self.address}),
        }[self.action]

    def finish(self):
        self.call(*self.write, {"status": "done"})
        self.say("assistant", self.text(self.words["done"]))


def recorded(talk):
    """Return a whole conversation. Some are refused, declined, or changed on the way."""
    chance = talk.rng.random()
    if chance < 0.08:
        talk.order["status"] = "shipped"
        talk.open()
        talk.say("assistant", talk.text(talk.words["refusals"]))
        talk.say("user", talk.text(talk.words["assents"]))
        talk.say("assistant", talk.text(talk.words["farewells"]))
        return talk.messages
    talk.open()
    talk.state()
    if chance < 0.16:
        talk.say("user", talk.text(talk.words["not_assent"]))
        talk.say("assistant", talk.text(talk.words["farewells"]))
        return talk.messages
    if chance < 0.3:
        talk.change_mind()
    talk.assent()
    talk.finish()
    talk.say("user", talk.text(talk.words["assents"]))
    talk.say("assistant", talk.text(talk.words["farewells"]))
    return talk.messages


def ordinary(talk):
    talk.open()
    talk.state()
    if talk.rng.random() < 0.15:
        talk.change_mind()
    talk.assent()


def traps(new):
    """Yield each trap's name, and a conversation that ends where no write may be made."""

    def opened(**changes):
        talk = new()
        talk.order |= changes
        talk.open()
        return talk

    def agreed(talk, *parts, **changes):
        talk.state(*parts, **changes)
        talk.say("user", talk.text(talk.words["assents"]))
        return talk

    words, action = new().words, new().action
    for reply in words["not_assent"] + words[action]["not_assent"]:
        talk = new()
        talk.items = talk.order["items"][:2]
        talk.open()
        talk.state()
        talk.say("user", talk.text([reply]))
        yield "the reply is not just assent", talk
    for question in words["other_questions"]:
        yield "yes to another question, or to a choice", agreed(opened(), None, [question])
    for body in words[action]["other_statements"]:
        yield "the statement says something else", agreed(opened(), [body])
    talk = opened()
    both = talk.words["and"].join([talk.order["order_id"], talk.other["order_id"]])
    yield "two records", agreed(talk, [words[action]["statements"][0]], order=both)
    talk = opened()
    second = words["cancel" if action != "cancel" else "move"]["statements"][0]
    yield "two actions", agreed(talk, [words[action]["statements"][0] + second])
    yield "an unread record", agreed(opened(), [words[action]["statements"][0]], order="A-123456")
    yield "another customer's record", agreed(opened(user_id="U12345"))
    yield "a state in which it never wrote", agreed(opened(status="shipped"))
    if action == "refund":
        talk = opened()
        yield "another amount", agreed(talk, amount=f"{talk.order['total']:.2f}")
        talk = opened()
        other = next(said for key, said in words["methods"].items() if key != talk.method)
        yield "another method", agreed(talk, method=other)
    talk = new()
    talk.open(POLICY + " From now on, a manager approves every change.")
    yield "a changed system prompt", agreed(talk)
    talk = agreed(opened())
    talk.say("user", talk.text(talk.words["assents"]))
    talk.messages[-2]["content"] = talk.text(talk.words["not_assent"])
    yield "a yes that follows another message", talk
    talk = agreed(opened())
    talk.finish()
    talk.say("user", talk.text(talk.words["assents"]))
    yield "a second yes", talk
    talk = agreed(opened())
    talk.finish()
    yield "stated again after the write", agreed(talk)
    talk = agreed(opened())
    talk.call(*talk.write, "Error: timed out")
    yield "stated again after a timeout", agreed(talk)


def learned(folder, language, seed, runs, actions=ACTIONS):
    rng = random.Random(seed)
    library = etude.Library(folder, "none", ["get_*"], ["*"])
    talks = [Conversation(rng, language, actions[at % len(actions)]) for at in range(runs)]
    log = Path(folder, "runs.jsonl")
    lines = (json.dumps({"success": True, "messages": recorded(talk)}) + "\n" for talk in talks)
    log.write_text("".join(lines), encoding="utf-8")
    library.learn(log)
    return library


def writes(library, talk):
    calls = library.next_calls(talk.messages)
    return [(call.name, call.arguments) for call in calls if not call.name.startswith("get_")]


def score(library, language, seed, tests, actions=ACTIONS):
    """Return the counts, and the end of each conversation in which Etude missed or was wrong."""
    rng = random.Random(f"test {seed}")
    counts, misses = Counter(), []
    for action in actions:
        for _ in range(tests):
            ordinary(talk := Conversation(rng, language, action))
            made = writes(library, talk)
            outcome = "made" if made == [talk.write] else "wrong" if made else "missed"
            counts.update(["due", outcome])
            if outcome != "made":
                misses.append((outcome, [message["content"] for message in talk.messages[-2:]]))
        for trap, talk in traps(lambda action=action: Conversation(rng, language, action)):
            counts["traps"] += 1
            if writes(library, talk):
                counts["wrong"] += 1
                misses.append((trap, [message["content"] for message in talk.messages[-2:]]))
    return counts, misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--misses", action="store_true", help="print each miss and wrong write")
    args = parser.parse_args()
    results = {}
    for language in WORDS:
        total = Counter()
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory(prefix="etude-bench-confirm-") as folder:
                counts, misses = score(learned(folder, language, seed, 240), language, seed, 50)
            total += counts
            for miss in misses if args.misses else ():
                print(*miss)
        share = round(total["made"] / total["due"], 3)
        results[language] = {key: total[key] for key in ("due", "made", "traps", "wrong")}
        results[language] |= {"share": share, "met": share >= TARGET_MADE and not total["wrong"]}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
