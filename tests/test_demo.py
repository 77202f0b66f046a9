import os
import shlex
import subprocess
import sys

import pytest

from examples import shop

pytestmark = pytest.mark.slow


@pytest.fixture
def demo(pytestconfig):
    def run():
        environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
        command = [sys.executable, "-m", "examples.demo"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_demo_learns_solves_and_hands_back_the_same_each_time(demo):
    output = demo()
    assert "scripted teacher" in output
    commands = [line.split()[2] for line in output.splitlines() if line.startswith("$ etude")]
    assert commands == ["learn", "skills", "show", "solve", "solve", "solve", "solve"]
    assert (output.count("\nDone: "), output.count("\nHanded back: ")) == (3, 1)
    assert demo() == output


def test_a_person_can_go_on_as_the_demo_says(demo, cli, monkeypatch):
    steps = [shlex.split(line) for line in demo().partition("To go on:\n\n")[2].splitlines()]
    for setting in (step[1] for step in steps if step[0] == "export"):
        monkeypatch.setenv(*setting.split("=", 1))
    done = cli(*steps[-1][1:])
    assert done.returncode == 0, done.stdout + done.stderr
    assert shop.get_order(1042)["status"] == "cancelled"
