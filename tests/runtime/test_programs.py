import pytest
from program_samples import program

from etude.errors import EtudeError
from etude.runtime.sandbox.linker import Catalogue, link
from etude.runtime.sandbox.programs import Failed, drive, run_linked
from etude.runtime.sandbox.typecheck import skill_stub, tool_stub, type_errors
from etude.runtime.stepper import HandBack
from etude.settings import Limits
from etude.skills.call_graph import calls_among, cycle_through, program_of
from etude.tools.policy import Policy
from etude.tools.toolbox import Toolbox


def get_order(order_id: str, full: bool = False):
    if order_id == "none":
        raise KeyError("no such order")
    return {"id": order_id, "total": 12.5}


def refund(order_id: str, amount: float):
    return {"refunded": amount}


TOOLS = Toolbox({"get_order": get_order, "refund": refund, "get-odd.name": get_order})
POLICY = Policy(("get*",), ("refund",))


def run(skill, *others, scope=None, **arguments):
    linked = link(skill, Catalogue(others), scope or {}, TOOLS.functions)
    return drive(run_linked(linked, arguments, TOOLS.parameters, POLICY, Limits()), TOOLS.call)


def test_a_program_is_read_without_being_run():
    source = '''
        import re
        RATE = 2
        def _half(x): return x / RATE
        def pay_back(order_id: str, *, note: Note = "x") -> float:
            """Refund half."""
            order = get_order(order_id)
            call_tool("get-odd.name", order_id)
            return [refund(order_id, _half(t)) for t in sorted([order["total"]])]
    '''
    read = program_of(program("pay-back", source))
    assert read.callees == ("get_order", "refund")
    assert read.named_tools == ("get-odd.name",)
    assert read.docstring == "Refund half."
    assert [(p.name, p.annotation, p.default) for p in read.parameters] == [
        ("order_id", "str", None),
        ("note", "Note", "'x'"),
    ]
    end, made = run(program("pay-back", source), order_id="A1")
    assert end.result == [{"refunded": 6.25}]
    assert made[-1].arguments == {"order_id": "A1", "amount": 6.25}


def test_programs_keep_their_own_names_apart():
    inner = program("inner", "N = 1\ndef inner():\n    global N\n    N += 1\n    return N")
    outer = program("outer", "N = 10\ndef outer():\n    return [inner(), inner(), N]")
    end, _ = run(outer, inner)
    assert (end.result, end.entered) == ([2, 3, 10], ("outer", "inner"))


def test_a_tool_can_be_passed_as_a_value():
    source = "def f():\n    read = get_order\n    return read('A1')['id']"
    assert run(program("f", source))[0].result == "A1"


def test_a_failed_read_can_be_caught_and_otherwise_names_its_line():
    caught = "def f():\n  try:\n    get_order('none')\n  except ToolError as e:\n    return str(e)"
    assert "no such order" in run(program("f", caught))[0].result
    inner = program(
        "g", "# note\n\ndef g():\n  try:\n\n    get_order('none')\n  finally:\n    pass"
    )
    end, _ = run(program("f", "def f():\n  g()"), inner)
    assert isinstance(end, Failed) and not end.is_bug
    assert "get_order failed" in end.reason and "line 6 of g" in end.reason


def test_a_hand_back_cannot_be_caught():
    source = "def f():\n  try:\n    raise HandBack('a tie')\n  except BaseException:\n    return 1"
    assert run(program("f", source))[0] == HandBack("a tie")


def test_a_method_has_one_implementation_for_each_scope():
    def site(name, **scope):
        return program(name, f"def {name}():\n  return {name!r}", implements="search", scope=scope)

    buy = program("buy", "def buy():\n  return search()")
    sites = [site("a", site="a"), site("b", site="b")]
    assert run(buy, *sites, scope={"site": "b", "user": "1"})[0].result == "b"
    assert link(buy, Catalogue(sites), {"site": "c"}, ()).missing == ["search"]
    assert run(buy, *sites, site("general"), scope={"site": "c"})[0].result == "general"
    assert "a" in calls_among([buy, *sites])["buy"]
    with pytest.raises(EtudeError, match="could mean a or twin"):
        run(buy, *sites, site("twin", site="a"), scope={"site": "a"})


def test_a_learned_skill_does_not_take_a_tools_name():
    learned = program("get-order", "def get_order(order_id):\n  return 1", author="programs")
    caller = program("f", "def f():\n  return get_order('A1')['id']")
    assert run(caller, learned)[0].result == "A1"


def test_cycles_are_found():
    a, b, c = (program(x, f"def {x}():\n  {y}()") for x, y in ("ab", "bc", "ca"))
    assert cycle_through(a, [b, c]) == ["a", "b", "c", "a"]
    assert cycle_through(a, [b]) == []


def test_types_are_checked_against_tools_and_skills_and_nothing_runs():
    other = program("other", "def other(n: int, note=''):\n  return n")
    stubs = [tool_stub("refund", refund), skill_stub("other", other)]
    good = "while True: pass\ndef f(x: str):\n  refund(x, 1)['a']\n  other(1)\n  raise HandBack('')"
    assert type_errors(program_of(program("f", good)), stubs) == []
    bad = "def f(x: str):\n  refund(x, amount=x)\n  other()\n  unknown()"
    errors = type_errors(program_of(program("f", bad)), stubs)
    assert [error.split(":")[0] for error in errors] == ["line 2", "line 3", "line 4"]
