"""An agent that reads an order and refunds it, and a library that has learned to."""

import json
from itertools import count
from pathlib import Path

import etude

SETTINGS = 'read_only = ["get_*"]\nmay_write = ["refund"]\n'
_ids = count()


def order(number, total=50):
    return {"id": number, "status": "delivered", "total": total, "payment": f"pay_{number * 7919}"}


def refund_of(number, total=50):
    return "refund", {"payment": order(number)["payment"], "amount": total}


def asking(*calls, ids=None):
    """The message that makes these calls, each a tool's name and its arguments."""
    ids = ids or [f"call_{next(_ids)}" for _ in calls]
    functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
    made = [
        {"id": i, "type": "function", "function": f} for i, f in zip(ids, functions, strict=True)
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def answered(message, result):
    """That message, and the same result for each of its calls."""
    answer = {"role": "tool", "content": json.dumps(result)}
    return [message, *(answer | {"tool_call_id": call["id"]} for call in message["tool_calls"])]


def before_the_write(number, total=50):
    read = asking(("get_order", {"order_id": number}), ids=[f"call_for_{number}"])
    request = {"role": "user", "content": f"Refund order {number}"}
    return [request, *answered(read, order(number, total))]


def teach(location):
    library = etude.Library(location, "none", ["get_*"], ["refund"])
    for number in range(1000, 1020):
        total = 10 + number * 37 % 90
        write = answered(asking(refund_of(number, total)), {"ok": True})
        reply = {"role": "assistant", "content": "Done."}
        library.record([*before_the_write(number, total), *write, reply], success=True)
    library.learn()
    configure(library)


def configure(library, more="", text=SETTINGS):
    library._store.change_settings(lambda _: text + more)


class Shop:
    def __init__(self, total=50):
        self.total, self.refunded = total, []

    def tools(self):
        def get_order(order_id):
            return order(order_id, self.total)

        def refund(payment, amount):
            self.refunded.append(amount)
            return {"ok": True}

        return [get_order, refund]


def copy_of_taught(made_once, location):
    """Copy the library that knows refunds to a folder or a server, and open it."""
    from etude.library.admin import copy_all

    source = made_once("refunds", lambda folder: teach(Path(folder, "library")))
    copy_all(str(Path(source, "library")), str(location), lambda *_: None)
    return etude.Library(location, "none")
