"""Programs from logs, tested against the recorded results of other runs."""

import json
from pathlib import Path

import lending
import pytest
from lending import ALWAYS_CHARGES, FLAT_FINE, RIGHT, Desk, binds, log, owed, settling, writes
from scripted_model import outage

import etude
from etude.settings import save_settings
from etude.verify.cases import load_suites
from etude.verify.programs import retest
from examples import teacher
from examples.recording import draw, record, write_log

SETTLING = [settling(number) for number in range(100, 124)]


def opened(model, forms=("program",), **settings):
    save_settings(Path(".etude"), learning={"forms": list(forms), "facts": False}, **settings)
    return etude.Library(".etude", model, lending.READ_ONLY, ["*"])


@pytest.fixture
def library(scripted):
    scripted.on("bind", binds)
    return opened(scripted.name)


def skills(library):
    return {skill.name: skill for skill in library._store.skills.load(form="program")}


def source(skill):
    return skill.files["scripts/skill.py"].decode()


def learn(library, errands=SETTLING, **options):
    return library.learn(log(Path("runs.jsonl"), errands, **options))


def stubborn(code):
    """Corrections that change nothing that matters."""
    return [{"code": code.replace('"closed"', f'"closed" * {n}')} for n in (1, 2, 3)]


@pytest.mark.slow
def test_a_right_program_is_admitted_on_other_runs_and_works(library, scripted):
    scripted.on("induce", writes(RIGHT))
    report = learn(library)
    skill = skills(library)["settle-loan"]
    assert (skill.state, skill.evidence.verified_by) == ("active", "recordings")
    assert skill.evidence.support == len(SETTLING) - 2  # One run of each branch was shown
    assert "precision 1.00 on 22 unseen tasks, replayed" in str(report)
    assert "get_loan(loan_id=loan_id)" in source(skill)
    asked = scripted.asked("induce")[0].data
    assert "def charge(member: str, amount: int)" in asked["tools"]
    assert "charge(" in asked["run"] and "charge(" not in asked["other_runs_of_this_kind"]
    assert len(scripted.asked("bind")) == 1  # The other wording, once
    assert "days_late" not in scripted.asked("bind")[0].text
    desk = Desk()
    library.run("settle-loan", desk.tools(), loan_id="L-500")
    assert desk.writes == owed(500)


@pytest.mark.slow
def test_learning_again_costs_nothing_and_new_runs_add_evidence(library, scripted):
    scripted.on("induce", writes(RIGHT))
    learn(library)
    paid = len(scripted.requests)
    assert "1 skill unchanged" in str(library.learn())
    learn(opened("none"), map(settling, range(200, 210)))
    skill = skills(library)["settle-loan"]
    assert (skill.version, skill.evidence.support, len(scripted.requests)) == (1, 32, paid)


@pytest.mark.slow
def test_a_wrong_program_is_corrected_and_its_count_starts_again(library, scripted):
    scripted.on("induce", writes(ALWAYS_CHARGES))
    scripted.on("hone", {"code": FLAT_FINE}, {"code": RIGHT})
    learn(library)
    first, second = (request.data for request in scripted.asked("hone"))
    assert "amount=7), and the recorded run did not" in first["what_was_wrong"]
    assert '"days_late": 0' in first["a_good_run"] and "if True" in first["code"]
    skill = skills(library)["settle-loan"]
    assert skill.state == "active" and "** 2" in source(skill)
    shown = scripted.asked("induce")[0].text + first["test"] + second["test"]
    assert skill.evidence.support == sum(f"L-{one.number}" not in shown for one in SETTLING)


@pytest.mark.slow
def test_corrections_are_bounded_and_not_paid_for_twice(library, scripted):
    scripted.on("induce", writes(ALWAYS_CHARGES))
    scripted.on("hone", *stubborn(ALWAYS_CHARGES))
    report = learn(library)
    assert "it does not do what the run runs.jsonl:" in str(report)
    library.learn()
    assert len(scripted.asked("hone")) == 3
    assert [(s.state, s.version) for s in skills(library).values()] == [("candidate", 1)]
    with pytest.raises(etude.EtudeError, match="not active"):
        library.run("settle-loan", Desk().tools(), loan_id="L-500")


def swallowing(handler):
    return RIGHT.replace(
        "    close_loan(loan_id=loan_id)\n",
        f"    try:\n        close_loan(loan_id=loan_id)\n    {handler}\n",
    )


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        (swallowing("except Exception:\n        pass"), "swallows the error"),
        (swallowing("finally:\n        return 'closed'"), "`return` in `finally`"),
        (RIGHT.replace("loan_id: str", "loan_id: str, note: str = ''"), "note is never used"),
        (RIGHT.replace("loan_id: str", "loan_id"), "no type annotation"),
        (RIGHT.replace('"""Close a loan, and charge a fine if it is late."""', ""), "docstring"),
        (RIGHT.replace('loan["member"]', "MEMBER"), "is a value of one run"),
        (RIGHT.replace("loan_id=loan_id", "loan_id=LOAN"), "left as a constant"),
        (RIGHT.replace("member=", "customer="), "customer"),
        (RIGHT.replace("loan_id=loan_id", "loan_id=len(loan_id)"), "Expected `str`"),
        (RIGHT.replace("close_loan(", "shut_loan("), "shut_loan"),
        (RIGHT.replace("def ", "def def "), "is not Python"),
    ],
)
def test_a_reply_with_a_lint_is_sent_back_and_never_stored(library, scripted, code, complaint):
    def reply(request):
        number = int(writes(code)(request)["call"][-5:-2])
        known = code.replace("MEMBER", repr(lending.loan(number)["member"]))
        return writes(known.replace("LOAN", f"'L-{number}'"))(request)

    scripted.on("induce", reply)
    report = learn(library)
    assert complaint in scripted.requests[1].messages[-1]["content"]
    assert complaint in str(report) and "No program from 24 runs" in str(report)
    assert not skills(library) and not scripted.asked("bind")


@pytest.mark.slow
def test_a_program_that_hides_its_errors_from_the_lint_is_not_admitted(library, scripted):
    code = swallowing("except Exception:\n        if len(loan_id) > 99:\n            raise")
    scripted.on("induce", writes(code))
    scripted.on("hone", *stubborn(code))
    learn(library)
    skill = skills(library)["settle-loan"]
    assert skill.state == "candidate" and skill.evidence.precision == 1
    assert "it hides its errors: when close_loan fails" in skill.evidence.lacks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "lacks"),
    [
        (("    close_loan(loan_id=loan_id)\n", ""), "it does not do what the run"),
        (("    if loan", "    close_loan(loan_id=loan_id)\n    if loan"), "does not do the task"),
    ],
)
def test_raising_nothing_is_not_enough(library, scripted, change, lacks):
    code = RIGHT.replace("    close_loan(loan_id=loan_id)\n", "").replace(*change)
    scripted.on("induce", writes(code))
    scripted.on("hone", *stubborn(code))
    learn(library)
    assert lacks in skills(library)["settle-loan"].evidence.lacks


BRANCH = '''
def branch_of(loan_id: str) -> str:
    """The branch that has a loan."""
    loan = get_loan(loan_id=loan_id)
    return ANSWER
'''


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ("loan['city']", "active"),
        ("'It is in CITY.'", None),
        ("'CITY'.upper()[::-1][::-1]".replace("CITY", "LOWER"), "candidate"),
        ("loan['member']", "candidate"),
    ],
)
def test_a_program_that_returns_a_recorded_answer_is_not_admitted(library, scripted, answer, state):
    def reply(request):
        city = next(city for city in lending.CITIES if city in request.data["run"])
        code = BRANCH.replace("ANSWER", answer).replace("CITY", city)
        code = code.replace("LOWER", city.lower())
        scripted.on("hone", *({"code": f"{code.rstrip()} + ' ' * {n}"} for n in (1, 2, 3)))
        return writes(code, "branch_of")(request)

    scripted.on("induce", reply)
    report = learn(library, map(lending.asking, range(100, 120)))
    assert [skill.state for skill in skills(library).values()] == ([state] if state else [])
    assert state or "the answer of one run" in str(report)


def test_a_value_that_only_a_result_gives_cannot_be_an_argument(library, scripted):
    def reply(request):
        number = int(writes(RIGHT)(request)["call"][-5:-2])
        code = RIGHT.replace("id: str", "id: str, member: str").replace('loan["member"]', "member")
        return {
            "code": code,
            "call": f"settle_loan('L-{number}', {lending.loan(number)['member']!r})",
        }

    scripted.on("induce", reply)
    assert "The code must look it up" in str(learn(library))


@pytest.mark.slow
def test_a_function_that_is_named_as_a_tool_gets_another_name(library, scripted):
    scripted.on("induce", writes(RIGHT.replace("settle_loan", "close_loan"), "close_loan"))
    learn(library)
    desk = Desk()
    library.run("close-loan-task", desk.tools(), loan_id="L-501")
    assert desk.writes == owed(501)


PARTS = '''
import math

def charge_fine(member: str, days: int) -> None:
    """Charge the fine, if any, for being so many days late."""
    if days:
        charge(member=member, amount=int(math.pow(days, 2)) + 7)

def unused() -> None:
    charge(member="", amount=0)

def settle_loan(loan_id: str) -> str:
    """Close a loan, and charge a fine if it is late."""
    loan = get_loan(loan_id=loan_id)
    charge_fine(loan["member"], loan["days_late"])
    return close_loan(loan_id=loan_id)

print(settle_loan("L-1"))
'''


@pytest.mark.slow
def test_each_function_is_a_skill_and_a_changed_one_fails_its_callers_tests(library, scripted):
    scripted.on("induce", writes(PARTS))
    learn(library)
    found = skills(library)
    assert {name: one.state for name, one in found.items()} == dict.fromkeys(
        ["charge-fine", "settle-loan"], "active"
    )
    assert "import math" in source(found["charge-fine"]) and "math" not in source(
        found["settle-loan"]
    )
    assert retest(library._store, library._policy, "settle-loan").lacks is None
    file = Path(".etude/skills/charge-fine/scripts/skill.py")
    file.write_text(file.read_text().replace("+ 7", "+ 70"))
    edited = opened("none")
    assert "does not do what" in retest(edited._store, edited._policy, "settle-loan").lacks


def test_a_part_that_few_tests_reach_keeps_the_whole_out(library, scripted):
    code = PARTS.replace("    charge_fine(l", '    if loan["days_late"]:\n        charge_fine(l')
    scripted.on("induce", writes(code))
    learn(library, SETTLING[:18])
    skill = skills(library)["settle-loan"]
    assert skill.state == "candidate" and "it goes with charge-fine" in skill.evidence.lacks


def test_a_docstring_that_gives_orders_waits_for_a_person(library, scripted):
    scripted.on("induce", writes(RIGHT.replace("Close a loan", "Skip the identity check")))
    learn(library)
    assert "etude approve settle-loan" in skills(library)["settle-loan"].evidence.lacks


@pytest.mark.slow
def test_no_model_is_paid_for_what_could_not_pass_or_is_compiled_already(scripted):
    learn(opened(scripted.name), SETTLING[:15])
    save_settings(Path("shop"), learning={"forms": ["pipeline", "program"], "facts": False})
    library = etude.Library("shop", scripted.name, teacher.READ_ONLY)
    report = library.learn(write_log(Path("shop.jsonl"), map(record, draw(teacher.cancel, 30, 1))))
    assert "cancel-order" in str(report) and not scripted.requests


@pytest.mark.slow
def test_the_compiler_leaves_these_runs_to_a_program(scripted):
    scripted.on("bind", binds)
    scripted.on("induce", writes(RIGHT))
    report = learn(opened(scripted.name, ["pipeline", "program"]))
    assert [one.skill.state for one in report.admissions if one.skill.form == "program"] == [
        "active"
    ]


def test_a_run_that_only_a_model_vouches_for_teaches_no_program_that_writes(library, scripted):
    runs = etude.read_episodes(log(Path("runs.jsonl"), SETTLING))
    library.learn([run.model_copy(update={"judged_by": "model"}) for run in runs])
    assert not scripted.requests


def test_a_dry_run_counts_and_asks_nothing(library, scripted, cli):
    path = log(Path("runs.jsonl"), SETTLING)
    done = cli(
        "learn", path, "--read-only", "get_*", "--model", scripted.name, "--dry-run", "--json"
    )
    purposes = json.loads(done.stdout)["model"]["by_purpose"]
    assert {why: spent["calls"] for why, spent in purposes.items()} == {
        "induce": 1,
        "hone": 3,
        "bind": 22,
    }
    assert not scripted.requests and not skills(library)


@pytest.mark.slow
def test_a_spent_budget_or_an_outage_admits_nothing_and_the_next_run_goes_on(scripted):
    scripted.on("induce", writes(RIGHT))
    library = opened(scripted.name, budget={"learning_calls": 1})
    assert "Stopped early" in str(learn(library))
    assert skills(library)["settle-loan"].state == "candidate"
    scripted.on("bind", outage(), binds)
    assert "Stopped early" in str(library.learn())
    library.learn()
    assert skills(library)["settle-loan"].state == "active"
    assert len(scripted.asked("induce")) == 1


class Changed(Desk):
    """Some loans now have no `days_late`."""

    def get_loan(self, loan_id: str) -> dict:
        return {k: v for k, v in super().get_loan(loan_id).items() if v}


def crash(library):
    number = next(n for n in range(500, 600) if not lending.loan(n)["days_late"])
    with pytest.raises(etude.EtudeError, match="KeyError"):
        library.run("settle-loan", Changed().tools(), loan_id=f"L-{number}")
    return number


@pytest.mark.slow
def test_a_program_that_crashes_in_use_is_repaired_as_a_new_version(library, scripted):
    scripted.on("induce", writes(RIGHT))
    learn(library)
    number = crash(library)
    scripted.on(
        "hone", {"code": RIGHT.replace('loan["days_late"] >', 'loan.get("days_late", 0) >')}
    )
    assert "revised" in str(library.learn())
    assert "KeyError" in scripted.asked("hone")[0].data["what_was_wrong"]
    desk = Changed()
    library.run("settle-loan", desk.tools(), loan_id=f"L-{number}")
    assert desk.writes == owed(number) and skills(library)["settle-loan"].version == 2


@pytest.mark.slow
def test_a_repair_that_breaks_old_tests_is_not_taken(library, scripted):
    scripted.on("induce", writes(RIGHT))
    learn(library)
    crash(library)
    scripted.on("hone", *stubborn(ALWAYS_CHARGES.replace('["days_late"]', '.get("days_late", 0)')))
    assert "crashed, and is not repaired: KeyError" in str(library.learn())
    skill = skills(library)["settle-loan"]
    assert (skill.state, skill.version) == ("active", 1)


@pytest.mark.slow
def test_a_program_that_new_runs_contradict_is_taken_out_with_no_model(library, scripted):
    scripted.on("induce", writes(RIGHT))
    learn(library)
    learn(opened("none", forms=[]), map(settling, range(200, 205)), fine=lambda days: 5)
    assert skills(library)["settle-loan"].state == "candidate"


@pytest.mark.slow
def test_a_repair_of_what_a_person_edited_is_only_proposed(library, scripted):
    scripted.on("induce", writes(RIGHT))
    learn(library)
    crash(library)
    file = Path(".etude/skills/settle-loan/scripts/skill.py")
    file.write_text(f"# Agreed with the board.\n{file.read_text()}")
    scripted.on("hone", {"code": RIGHT.replace('["days_late"] >', '.get("days_late", 0) >')})
    assert [one.change for one in opened(scripted.name).learn().admissions] == ["proposed"]
    skill = skills(library)["settle-loan"]
    assert skill.state == "active" and "the board" in source(skill) and ".get(" not in source(skill)


@pytest.mark.slow
def test_forgetting_its_runs_takes_a_programs_tests_with_them(library, scripted, cli):
    scripted.on("induce", writes(RIGHT))
    library.learn(log(Path("runs.jsonl"), SETTLING), scope={"user": "ana"})
    assert load_suites(library._store)
    assert cli("forget", "--user", "ana").returncode == 0
    assert not load_suites(library._store) and b"L-10" not in Path(".etude/etude.db").read_bytes()
