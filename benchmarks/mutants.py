"""A simulation, with no model: does the gate refuse a right program once it has one small fault?

Each program below is changed in every way that a few rules allow. Each mutant meets the gate's
tests, without the lints, on recordings and in the environment, and is then run against the truth.
"""

import ast
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator

from benchmarks.induction import GROUNDS, bench_for, logs_of
from benchmarks.shop_truth import skills_of, truth_of
from etude.episodes.episode import Call
from etude.learn.programs.code import functions_in
from etude.runtime.sandbox.linker import Catalogue
from etude.verify.cases import ProgramCase
from etude.verify.programs import prove
from examples import teacher
from examples.stock import CITIES, NAMES, PRODUCTS

PROGRAMS = {
    "cancel": """
def task(order_id):
    order = get_order(order_id=order_id)
    if order["status"] != "pending":
        return order["status"]
    cancel_order(order_id=order_id)
    return "cancelled"
""",
    "refund": """
def task(order_id, product):
    items = get_order(order_id=order_id)["items"]
    item = [item for item in items if item["product"] == product][0]
    if item["price"] > 100:
        escalate(order_id=order_id, team="billing")
        return "escalated"
    refund_item(item_id=item["item_id"], amount=item["price"])
    return "refunded"
""",
    "move": """
def task(name, home):
    customer = find_customer(name=name)
    for order in list_orders(customer_id=customer["customer_id"]):
        if order["status"] == "pending":
            change_address(order_id=order["order_id"], address=home)
    return "moved"
""",
    "buy": """
def task(name, product):
    customer = find_customer(name=name)
    offers = [offer for offer in list_offers(product=product) if offer["stock"] > 0]
    offer = min(offers, key=lambda offer: offer["price"])
    place_order(customer_id=customer["customer_id"], sku=offer["sku"])
    return "ordered"
""",
    "track": """
def task(order_id):
    order = get_order(order_id=order_id)
    if order["status"] != "shipped":
        return order["status"]
    return get_parcel(parcel=order["parcel"])["city"]
""",
}
CHANGES = {
    r"(?<=if )[^\n]*?(?=:\n|\]\[0\]|\]\n)": ["True", "False"],
    r"==|!=|>": ["==", "!=", ">=", "<"],
    r'"(?:pending|shipped)"': ['"pending"', '"shipped"', '"delivered"'],
    r"\b100\b": ["50", "90", "99", "110", "150"],
    r"\b0\b": ["1", "-1"],
    r"\bmin\b": ["max"],
    r'offer\["price"\]': ['offer["delivery_days"]', 'offer["stock"]'],
    r'(?<=amount=)item\["price"\]': ['round(item["price"])', 'item["price"] * 2', "20.0"],
    r"(?<=address=)home": ['order["address"]', 'home.split(",")[0]'],
    r'"billing"': ['"support"'],
    r"(?<=return ).*\]$": ["None", '"shipped"', f'"{CITIES[0]}"'],
    r"(?<=  )(?:return .*|\w+\(.*\))$": ["pass"],
    r"(?<=in )list_\w+\(.*?\)(?=:| if)": [r"\g<0>[:1]", r"\g<0>[1:]"],
    r"^( +)(\w+\(.*\))$": [r"\1try:\n\1    \2\n\1except Exception:\n\1    pass"],
}
VALUES = {
    "order_id": r"\d{4}",
    "product": "|".join(PRODUCTS),
    "name": "|".join(NAMES),
    "home": rf"\d+ [\w ]+, (?:{'|'.join(CITIES)})",
}


def mutants(source: str) -> Iterator[str]:
    for pattern, replacements in CHANGES.items():
        for found in re.finditer(pattern, source, re.MULTILINE):
            for new in map(found.expand, replacements):
                if new != found[0]:
                    yield source[: found.start()] + new + source[found.end() :]


def call_for(source: str, request: str) -> Call:
    names = [one.arg for one in ast.parse(source).body[0].args.args]
    given = {name: re.search(VALUES[name], request)[0] for name in names}
    return Call(name="task", arguments={k: int(v) if v.isdigit() else v for k, v in given.items()})


def main() -> int:
    benches, counts, originals = {ground: bench_for(ground) for ground in GROUNDS}, Counter(), 0
    for kind, source in PROGRAMS.items():
        tasks = [task for task in benches["environment"].world.tasks() if task.kind == kind]
        tests = {
            "recordings": [ProgramCase(call_for(source, run.task), run) for run in logs_of(kind)],
            "environment": [
                ProgramCase(call_for(source, task.request), task) for task in tasks[:30]
            ],
        }
        for code in dict.fromkeys([source, *mutants(source)]):
            functions = functions_in(code, {})
            truth, skills = (
                truth_of(functions, tests["recordings"][0].call, kind),
                skills_of(functions),
            )
            for ground, bench in benches.items():
                proof = prove(skills, Catalogue(skills), {}, teacher.TOOLS, tests[ground], bench)
                gate = "refused" if proof.evidence("task").lacks else "admitted"
                if code == source:
                    originals += gate == "admitted"
                    continue
                counts[f"{ground}: {gate}, really {truth}"] += 1
                if (gate == "admitted") != (truth == "right"):
                    changed = set(code.splitlines()) ^ set(source.splitlines())
                    lines = " / ".join(sorted(line.strip() for line in changed))
                    print(f"{kind}, {ground}: {gate}, really {truth}: {lines}", flush=True)
    figures = {
        "simulation": True,
        "originals_admitted": f"{originals} of {len(PROGRAMS) * len(GROUNDS)}",
        "mutants": dict(sorted(counts.items())),
    }
    print(json.dumps(figures))
    return 0


if __name__ == "__main__":
    sys.exit(main())
