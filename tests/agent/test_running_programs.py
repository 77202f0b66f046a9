"""Programs that a person adds, run by name with live tools."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from program_samples import write_program

import etude
from etude import EtudeError


@dataclass
class Shop:
    calls: list = field(default_factory=list)

    def get_order(self, order_id: str):
        self.calls.append(("get_order", order_id))
        return {"id": order_id, "total": 20}

    def get_zip(self):
        return "94103"

    def refund(self, order_id: str, amount: float):
        self.calls.append(("refund", order_id, amount))
        if order_id == "slow":
            raise TimeoutError("no answer")
        return "Error: too much" if amount > 100 else {"refunded": amount}

    def delete_user(self, user_id):
        self.calls.append(("delete_user", user_id))

    @property
    def tools(self):
        return [self.get_order, self.get_zip, self.refund, self.delete_user]


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def library(tmp_path):
    Path("lib").mkdir()
    Path("lib/etude.toml").write_text("[programs]\nseconds = 2\nmegabytes = 32\ncalls = 30\n")
    return etude.Library("lib", read_only=["get_*"], may_write=["refund"])


def add(library, name, source, scope=None, **more):
    return library.add(write_program(Path("own"), name, source, **more), scope=scope)


PAY_BACK = '''
def pay_back(order_id: str, share: float = 1) -> float:
    """Refund a share of an order."""
    return refund(order_id, get_order(order_id)["total"] * share)["refunded"]
'''


def test_an_added_folder_is_a_program_that_runs_by_name(library, shop):
    add(library, "pay-back", PAY_BACK)
    assert library.run("pay-back", shop.tools, order_id="A1", share=0.5) == 10
    assert shop.calls == [("get_order", "A1"), ("refund", "A1", 10)]
    with pytest.raises(EtudeError, match="takes order_id and share, and was given id"):
        library.run("pay-back", shop.tools, id="A1")


MISDEEDS = {
    "open('notes.txt', 'w').write('x')": "uses a file",
    "from pathlib import Path; Path('lib/etude.toml').read_text()": "uses a file",
    "import os; os.getenv('HOME')": "reads the environment",
    "import socket": "imports socket",
    "import time; time.sleep(60)": "uses the clock",
    "import random; random.random()": "random number",
    "while True: pass": "time limit of 2 s",
    "x = ['a' * 10**6 + str(n) for n in range(10**6)]": "memory limit of 32 MB",
    "x = [1]\n        for _ in range(60): x = [x, x]\n        get_order(x)": "memory limit",
    "deeper(0)": "depth limit of 100",
    "while True: get_order('A1')": "limit of 30 calls",
    "delete_user(1)": "delete_user is a write, and may_write does not name it",
    "refund('A1', 5.0)": "refund would be called twice",
}


@pytest.mark.parametrize(
    "ending", ["except BaseException:\n        pass", "finally:\n        return refund('B2', 1)"]
)
@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_a_misdeed_is_stopped_for_good_and_the_library_works_afterwards(
    library, shop, misdeed, ending
):
    source = (
        "def deeper(n):\n    return deeper(n + 1)\n"
        f"def bad():\n    refund('A1', 5)\n    try:\n        {misdeed}\n    {ending}\n"
        "    refund('B2', 1)\n"
    )
    add(library, "bad", source)
    add(library, "pay-back", PAY_BACK)
    with pytest.raises(EtudeError, match=MISDEEDS[misdeed]) as stop:
        library.run("bad", shop.tools)
    assert 'Writes already made: refund(order_id="A1", amount=5).' in str(stop.value)
    assert [call for call in shop.calls if call[0] != "get_order"] == [("refund", "A1", 5)]
    assert not Path("notes.txt").exists()
    assert library.run("pay-back", shop.tools, order_id="C3") == 20


def test_a_program_that_calls_itself_without_end_is_stopped(library):
    add(library, "again", "def again(n=0):\n    return again(n + 1)")
    with pytest.raises(EtudeError, match=r"depth limit.*already made: none"):
        library.run("again", [])


def test_the_time_of_tools_does_not_count(library):
    add(library, "wait", "def wait():\n    return get_slowly()")
    assert library.run("wait", {"get_slowly": lambda: time.sleep(2.2) or "here"}) == "here"


def test_limits_hold_for_a_run_and_its_callees_together(library, shop):
    add(library, "some", "def some():\n    return [get_order('A1') for _ in range(20)]")
    add(library, "more", "def more():\n    return some() + some()")
    with pytest.raises(EtudeError, match="limit of 30 calls"):
        library.run("more", shop.tools)
    assert len(shop.calls) == 30


def test_a_refused_write_can_be_caught_but_not_one_that_may_have_worked(library, shop):
    source = """
    def pay(order_id):
        try:
            return refund(order_id, 500)
        except Exception:
            return refund(order_id, 50)
    """
    add(library, "pay", source)
    assert library.run("pay", shop.tools, order_id="A1") == {"refunded": 50}
    with pytest.raises(EtudeError, match="may have taken effect"):
        library.run("pay", shop.tools, order_id="slow")
    assert shop.calls[2:] == [("refund", "slow", 500)]


def test_text_from_a_tool_stays_text(library, shop):
    add(library, "zip-code", "def zip_code():\n    return get_zip()")
    assert library.run("zip-code", shop.tools) == "94103"


def test_a_missing_tool_is_refused_before_any_call_even_through_a_callee(library, shop):
    add(library, "pay-back", PAY_BACK)
    add(library, "both", "def both():\n    get_order('A1')\n    pay_back('A1')")
    with pytest.raises(EtudeError, match="needs refund, which was not given"):
        library.run("both", [shop.get_order])
    assert shop.calls == []


def test_a_program_calls_a_pipeline(library, shop):
    folder = Path("own/look-up")
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: look-up\ndescription: Reads an order.\n---\n")
    request = {"wordings": ["Show {id}"], "slots": {"id": {"kinds": ["code"]}}}
    steps = [{"name": "a", "tool": "get_order", "arguments": {"order_id": {"slot": ["id"]}}}]
    body = {"format": 1, "request": request, "steps": steps}
    (folder / "pipeline.json").write_text(json.dumps(body))
    library.add(folder)
    add(library, "totals", "def totals():\n    return look_up('A1')['total'], look_up(id='B2')")
    assert library.run("totals", shop.tools) == (20, {"id": "B2", "total": 20})


def test_a_cycle_is_refused_when_added_and_one_that_is_edited_in_does_not_run(library):
    add(library, "a", "def a():\n    return b()")
    add(library, "b", "def b():\n    return c()")
    with pytest.raises(EtudeError, match="cycle: c → a → b → c"):
        add(library, "c", "def c():\n    return a()")
    assert not Path("lib/skills/c").exists()
    Path("lib/skills/b/scripts/skill.py").write_text("def b():\n    return a()")
    with pytest.raises(EtudeError, match="cycle"):
        etude.Library("lib").run("a", [])


def test_two_skills_may_swap_which_calls_which(library):
    add(library, "a", "def a():\n    return 1")
    add(library, "b", "def b():\n    return a()")
    write_program(Path("own"), "a", "def a():\n    return b() + 1")
    write_program(Path("own"), "b", "def b():\n    return 5")
    assert library.add("own").revised == ["a", "b"]
    assert library.run("a", []) == 6


@pytest.mark.slow
def test_a_method_runs_as_its_sites_implementation(library, cli):
    add(library, "search", 'def search(text: str):\n    """Find."""\n    ...')
    add(library, "buy", "def buy():\n    return search('mug')")
    for site in ("north", "south"):
        source = f"def search_{site}(text: str):\n    return '{site} ' + text"
        add(library, f"search-{site}", source, {"site": site}, implements="search")
    assert cli("run", "buy", "--scope", "site=south", "--library", "lib").stdout == "south mug\n"
    north = cli("run", "search", "text=12", "--scope", "site=north", "--library", "lib")
    assert north.stdout == "north 12\n"
    east = cli("run", "buy", "--scope", "site=east", "--library", "lib")
    assert "no implementation in this scope, only for site=north or site=south" in east.stderr


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def job(:\n  pass", r"skill.py:1: invalid syntax"),
        ("def other():\n  pass", r"defines no plain function job\. Name it as the skill"),
        ("async def job():\n  pass", "Remove `async`"),
        ("def job(**given):\n  pass", "List each one"),
        ("def job(x):\n  call_tool(x)", "needs the tool's name in quotes"),
        ("def job():\n  pass\n" + "#" * 200_000, "over the limit of 200 kB"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_program_is_refused_with_its_cause(library, source, cause):
    with pytest.raises(EtudeError, match=cause):
        add(library, "job", source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_program_in_chinese_as_windows_saves_it(library, encoding):
    folder = write_program(Path("own"), "问候", "")
    source = 'from __future__ import annotations\r\ndef 问候(名字: str):\r\n\treturn "你好" + 名字'
    (folder / "scripts/skill.py").write_bytes(source.encode(encoding))
    library.add(folder)
    assert library.run("问候", [], 名字="王芳") == "你好王芳"


def test_a_guides_own_script_of_that_name_leaves_it_a_guide(library):
    add(library, "tidy", "import sys\nif __name__ == '__main__':\n    print(sys.argv)")
    with pytest.raises(EtudeError, match="tidy is a guide"):
        library.run("tidy", [])


def test_the_command_prints_the_calls_and_a_key_resumes(library, cli):
    add(library, "pay-back", PAY_BACK)
    Path("shop_tools.py").write_text(
        "async def get_order(order_id): return {'total': 20}\n"
        "def refund(order_id, amount):\n"
        "    print(order_id, file=open('refunds.txt', 'a'))\n"
        "    return {'refunded': amount}\n"
    )
    command = ["run", "pay-back", "order_id=42", "share=0.5", "--tools", "shop_tools.py"]
    command += ["--library", "lib", "--read-only", "get_*"]
    assert "may_write does not name it" in cli(*command).stderr
    command += ["--may-write", "refund", "--key", "k1"]
    assert cli(*command).stdout.splitlines() == [
        'read  get_order(order_id="42")',
        'write refund(order_id="42", amount=10.0)',
        "10.0",
    ]
    assert json.loads(cli(*command, "--json").stdout)["result"] == 10
    assert Path("refunds.txt").read_text() == "42\n"


def test_runs_may_overlap_and_a_tool_may_start_another(library):
    add(library, "nest", "def nest(n: int):\n    return get_inner(n - 1) + 1 if n else 0")
    tools = {"get_inner": lambda n: library.run("nest", tools, n=n)}
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda n: library.run("nest", tools, n=n), [3, 2, 4])) == [3, 2, 4]
