"""`learn`, `skills`, `show`, `forecast` and `solve`, as a person runs them."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

import etude
from examples import shop, teacher
from examples.recording import Task, draw, record, write_log
from examples.stock import write_shop

READS = ("--read-only", "get_*,find_*,list_*")
POLICY = (*READS, "--may-write", "*")
SHOP = ("--tools", shop.__file__)
SKILLS = {"cancel-order", "refund-item", "change-address", "place-order"}


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    kinds = (teacher.cancel, teacher.refund, teacher.move, teacher.buy)
    runs = [record(task) for kind in kinds for task in draw(kind, 25, seed=0)]
    (folder / ".etude").mkdir()
    settings = f'read_only = "{READS[1]}"\nmay_write = "*"\n'
    (folder / ".etude" / "etude.toml").write_text(settings)
    etude.Library(folder / ".etude").learn(write_log(folder / "runs.jsonl", runs))
    return folder


@pytest.fixture
def in_shop(learned, tmp_path, monkeypatch):
    shutil.copytree(learned, tmp_path, dirs_exist_ok=True)
    write_shop(tmp_path / "shop.db", 0)
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))


@pytest.fixture
def report(cli):
    def run(*arguments):
        done = cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def skills(report):
    return lambda: {skill["name"]: skill for skill in report("skills", "--all")}


TOOLS = {
    "get_loan": lambda loan: {"loan": loan, "copy": f"B{loan * 7 % 9973}"},
    "renew_copy": lambda copy: "renewed",
}


def renewal(loan, **facts):
    def script(agent):
        agent.renew_copy(copy=agent.get_loan(loan=loan)["copy"])
        return "Renewed."

    return record(Task(f"Renew loan {loan}", lambda: TOOLS, script)) | facts


def renewals(count, name="runs.jsonl", start=2000, **facts):
    return write_log(Path(name), [renewal(start + 13 * n, **facts) for n in range(count)])


def renews():
    solution = etude.Library().solve("Renew loan 4077", TOOLS)
    return "renew_copy" in [call.name for call in solution.episode.calls]


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.suffix in (".md", ".json", ".toml")}


@pytest.mark.slow
def test_learn_says_what_it_read_and_learned(cli):
    output = cli("learn", renewals(20), *POLICY).stdout
    assert "Read 20 episodes" in output
    assert re.search(r"Active:\n(.*\n)*  renew-copy +new: precision 1.00 on 20 unseen", output)
    assert "etude show renew-copy" in output


@pytest.mark.slow
def test_learn_suggests_a_read_only_list_and_does_not_set_it(cli, report):
    output = cli("learn", renewals(20)).stdout
    assert "etude learn --read-only get_loan\n" in output
    assert etude.Library().next_calls([{"role": "user", "content": "Renew loan 4077"}]) == []
    assert report("learn", "--read-only", "get_loan")["suggested_read_only"] == []
    [call] = etude.Library().next_calls([{"role": "user", "content": "Renew loan 4077"}])
    assert (call.name, call.arguments) == ("get_loan", {"loan": 4077})


@pytest.mark.slow
def test_fourteen_examples_leave_a_candidate_and_fifteen_are_admitted(cli, skills):
    assert "14 of the 15" in cli("learn", renewals(14), *POLICY).stdout
    assert skills()["renew-copy"]["state"] == "candidate"
    assert "14 of the 15" in cli("show", "renew-copy").stdout
    assert not renews()
    cli("learn", renewals(15))
    assert (skills()["renew-copy"]["state"], skills()["renew-copy"]["support"]) == ("active", 15)
    assert renews()


@pytest.mark.slow
@pytest.mark.parametrize("with_ids", [True, False])
def test_attempts_at_one_task_count_once(cli, skills, with_ids):
    runs = []
    for attempt in ("Renewed.", "It is renewed.", "All done.", "Done."):
        for loan in range(2000, 2005):
            runs.append(renewal(loan, **({"task_id": loan} if with_ids else {})))
            runs[-1]["messages"][-1]["content"] = attempt
    assert "20 new" in cli("learn", write_log(Path("runs.jsonl"), runs), *POLICY).stdout
    assert (skills()["renew-copy"]["state"], skills()["renew-copy"]["support"]) == ("candidate", 5)


@pytest.mark.parametrize("success", [False, None])
def test_a_run_not_known_to_have_succeeded_teaches_reads_only(cli, success):
    assert "teaches reads only" in cli("learn", renewals(20, success=success), *POLICY).stdout
    [read] = etude.Library().next_calls([{"role": "user", "content": "Renew loan 4077"}])
    assert read.name == "get_loan"
    assert etude.Library().next_calls(renewal(4077)["messages"][:3]) == []
    assert not renews()


@pytest.mark.slow
@pytest.mark.parametrize(("logged", "vouched"), [(None, True), (False, False)])
def test_a_person_vouches_for_runs_with_no_outcome(cli, logged, vouched):
    log = renewals(20, success=logged)
    cli("learn", log, *POLICY)
    assert cli("learn", log, "--outcome", "success").returncode == 0
    assert renews() == vouched


@pytest.mark.slow
def test_recorded_conversations_are_learned_later(report):
    library = etude.Library(read_only=["get_*"], may_write=["*"])
    for loan in range(2000, 2015):
        library.record(renewal(loan)["messages"], success=True)
    assert report("skills") == []
    report("learn", *POLICY)
    assert library.solve("Renew loan 4077", TOOLS).status == "done"


@pytest.mark.slow
def test_learning_the_same_file_twice_changes_nothing(in_shop, report, skills):
    before = skills(), files_in(".etude")
    again = report("learn", "runs.jsonl")
    assert again["episodes"] == {"known": 100}, "the shop was copied, so the path is new"
    again = report("learn", "runs.jsonl")
    assert (again["episodes"], again["unchanged_files"]) == ({}, 1)
    assert {skill["change"] for skill in again["skills"]} == {"unchanged"}
    assert (skills(), files_in(".etude")) == before


@pytest.mark.slow
def test_more_logs_revise_a_skill_and_keep_its_name(cli, skills):
    cli("learn", renewals(15), *POLICY)
    before = skills()
    runs = [renewal(loan) for loan in range(5000, 5030)]
    for loan, run in enumerate(runs, 5000):
        run["messages"][0]["content"] = f"Extend my borrowing, number {loan}"
    cli("learn", write_log(Path("more.jsonl"), runs))
    assert skills().keys() == before.keys()
    assert skills()["renew-copy"]["version"] == before["renew-copy"]["version"] + 1
    for request in ("Renew loan 4077", "Extend my borrowing, number 4077"):
        assert etude.Library().solve(request, TOOLS).status == "done"


@pytest.mark.slow
def test_a_question_and_a_command_that_start_with_one_read_are_two_skills(cli):
    tasks = [*draw(teacher.cancel, 30, seed=0), *draw(teacher.track, 30, seed=0)]
    cli("learn", write_log(Path("runs.jsonl"), map(record, tasks)), *POLICY)
    teacher.fresh_shop(0)
    assert cli("solve", "Where is order 1042?", *SHOP).returncode == 0
    assert shop.get_order(1042)["status"] == "pending"
    assert cli("solve", "Cancel order 1042", *SHOP).returncode == 0
    assert shop.get_order(1042)["status"] == "cancelled"


@pytest.mark.slow
def test_a_bad_line_is_reported_and_the_rest_is_learned(cli):
    lines = renewals(15).read_text().splitlines()
    lines.insert(3, '{"messages": [')
    Path("runs.jsonl").write_text("\n".join(lines))
    done = cli("learn", "runs.jsonl", *POLICY)
    assert done.returncode == 0
    assert re.search(r"runs\.jsonl(:|, line )4\b", done.stdout)
    assert renews()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.jsonl", lambda: b"", "empty"),
        ("prices.csv", lambda: b"product,price\nlamp,12\n", "log|JSON"),
        ("package.json", lambda: b'{"name": "shop", "version": "1.0.0"}', "log"),
        ("huge.jsonl.gz", lambda: gzip.compress(b'{"messages": "' + b"a" * 20_000_000), "500"),
    ],
)
def test_a_refused_file_leaves_the_library_as_it_was(in_shop, cli, report, name, content, cause):
    def state():
        return report("skills", "--all"), report("episodes"), files_in(".etude")

    Path(name).write_bytes(content())
    before = state()
    for library in (".etude", "new"):
        done = cli("learn", name, "--read-only", "renew_*", "--library", library)
        assert done.returncode == 1
        assert name in done.stderr
        assert re.search(cause, done.stderr.replace(name, ""))
        assert "Traceback" not in done.stderr
    assert state() == before
    assert not Path("new").exists()


def test_skills_is_a_short_list_with_the_evidence(in_shop, cli, skills):
    listed = skills()
    assert {listed[name]["state"] for name in SKILLS} == {"active"}
    assert len(listed) <= 10
    table = cli("skills").stdout
    assert re.search(r"Name +State +Form +Support +Precision", table)
    assert re.search(r"refund-item +active +pipeline +25 +1\.00", table)


def test_show_tells_the_steps_their_values_and_the_evidence(in_shop, cli, report):
    text = cli("show", "change-address").stdout
    for words in ("For each order", '"pending"', "the address in the request", "25 tasks"):
        assert words in text
    assert re.findall(r"Write:\*\* call `(\w+)`", text) == ["change_address"]
    shown = report("show", "change-address")
    assert shown["text"] in text
    assert len(shown["episodes"]) == 25
    assert shown["pipeline"]["steps"]


def test_show_draws_a_connected_diagram(in_shop, cli):
    lines = cli("show", "refund-item", "--mermaid").stdout.splitlines()
    edges = [re.findall(r"\bs\d+\b", line) for line in lines if "-->" in line]
    boxes = {re.match(r" *(\w+)", line)[1]: line for line in lines[1:] if "-->" not in line}
    assert lines[0] == "flowchart TD"
    assert {name for edge in edges for name in edge} == boxes.keys()
    for tool in ("get_order", "refund_item", "escalate"):
        assert any(f'"{tool}' in box for box in boxes.values())


def test_show_names_a_skill_that_is_not_there(in_shop, cli):
    done = cli("show", "refund-itme")
    assert done.returncode == 1
    assert "refund-itme" in done.stderr


@pytest.mark.slow
def test_forecast_needs_no_library_and_leaves_none(cli, report):
    figures = report("forecast", renewals(40), *POLICY)
    assert (figures["runs"], figures["turns"], figures["saved_turns"]) == (40, 120, 80)
    assert (figures["precision"], figures["wrong_writes"]) == (1, 0)
    assert 0 < figures["saved_tokens"] < figures["tokens"]
    assert re.search(
        r"turns saved +40 of 120 \(33%\)", cli("forecast", "runs.jsonl", *READS).stdout
    )
    assert not Path(".etude").exists()


@pytest.mark.slow
def test_forecast_does_not_count_tasks_that_were_learned_from(cli, report):
    cli("learn", renewals(15), *POLICY)
    assert report("forecast", "runs.jsonl")["saved_turns"] == 0
    assert report("forecast", renewals(10, "new.jsonl", start=7000))["saved_turns"] == 20


def test_solve_prints_each_call(in_shop, cli):
    done = cli("solve", "Cancel order 1042", *SHOP)
    assert done.returncode == 0
    assert done.stdout.startswith(
        "read  get_order(order_id=1042)\nwrite cancel_order(order_id=1042)\nDone"
    )
    assert shop.get_order(1042)["status"] == "cancelled"


def test_solve_with_a_key_resumes(in_shop, report):
    first = report("solve", "Cancel order 1042", *SHOP, "--key", "ticket-1")
    assert (first["status"], first["model_calls"]) == ("done", 0)
    assert [message["role"] for message in first["messages"]].count("tool") == 2
    assert report("solve", "Cancel order 1042", *SHOP, "--key", "ticket-1") == first


def test_solve_exits_with_3_when_it_hands_back(in_shop, cli):
    done = cli("solve", "Do not cancel order 1042", *SHOP)
    assert (done.returncode, done.stdout[:12]) == (3, "Handed back:")
    done = cli("solve", "Cancel order 1042", *SHOP, "--may-write", "refund_*", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "handed_back")
    assert shop.get_order(1042)["status"] == "pending"


def test_solve_names_a_tools_file_that_is_not_there(in_shop, cli):
    done = cli("solve", "Cancel order 1042", "--tools", "shpo.py")
    assert done.returncode == 1
    assert "shpo.py: there is no such file" in done.stderr
