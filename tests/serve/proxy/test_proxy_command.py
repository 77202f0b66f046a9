import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import etude
from benchmarks.sdk_agents import KEY, Messages


@pytest.mark.slow
def test_it_serves_until_it_is_stopped_and_then_reports(skilled, provider, task, stored):
    flags = ["--library", "library", "--port", "0", "--upstream", provider.url, "--mode", "shadow"]
    flags += ["--read-only", "get_*,find_*", "--may-write", "cancel_order"]
    environment = os.environ | {"PYTHONPATH": str(Path(etude.__file__).parents[1])}
    command = [sys.executable, "-m", "etude", "proxy", *flags]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127.0.0.1:\d+$", process.stderr.readline())[0]
            agent = Messages(task.request, task.fresh_tools(), stream=True)
            agent.run(Messages.client(url))
        finally:
            process.terminate()
        said = process.stderr.read()
    assert process.returncode == 0
    assert "cancel-order would call cancel_order(order_id=" in said
    assert "Etude would have made 2 of 3 turns. The model did the same in 2 (100%)" in said
    assert KEY not in said and "Traceback" not in said
    assert stored(skilled)[0].turns[-1].text == agent.answer


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--upstream", "localhost/v1"], "does not start with http"),
        (["--upstream", "http://localhost:8787/v1"], "own port"),
        (["--upstream", "http://localhost/v1", "--host", "0.0.0.0"], "ETUDE_TOKEN"),
    ],
)
def test_a_bad_start_is_explained_and_leaves_nothing(flags, message, cli, monkeypatch):
    monkeypatch.delenv("ETUDE_TOKEN", raising=False)
    result = cli("proxy", *flags)
    assert (result.returncode, list(Path().iterdir())) == (1, [])
    assert message in result.stderr
