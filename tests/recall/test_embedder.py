import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache
from recall.shelf import ENGLISH, library_of, names

from etude.settings import DEFAULT_EMBEDDER

TWO_QUERIES = """
import etude, os
for _ in range(2):
    print(etude.Library().recall("refund an order")[0].name)
print(os.environ.get("ORT_DISABLE_TELEMETRY"))
"""


@pytest.fixture
def broken_hub():
    """Runs two queries in a new process whose hub is down, and gives what the hub was asked."""
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(503)

        do_GET = do_HEAD

    def run(**variables):
        unset = ("HF_HUB_OFFLINE", "ORT_DISABLE_TELEMETRY")
        env = {name: value for name, value in os.environ.items() if name not in unset}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-c", TWO_QUERIES]
        return subprocess.run(command, env=env | variables, capture_output=True, text=True), asked

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


@pytest.mark.slow
def test_without_the_hub_it_asks_once_says_so_once_and_ranks_by_keywords(broken_hub, tmp_path):
    library_of(ENGLISH, DEFAULT_EMBEDDER)
    ran, asked = broken_hub(HF_HUB_CACHE=str(tmp_path / "empty"))
    assert ran.stdout.split()[:2] == ["refund-order"] * 2
    assert ran.stderr.count("\n") == ran.stderr.count("ranks by keywords") == 1
    assert len([path for path in asked if DEFAULT_EMBEDDER in path]) == 1


@pytest.mark.slow
def test_once_downloaded_it_needs_no_network(embedder, broken_hub):
    library_of(ENGLISH, embedder)
    ran, asked = broken_hub()
    assert (ran.stdout.split(), ran.stderr, asked) == (["refund-order"] * 2 + ["1"], "", [])


def test_a_folder_is_relative_to_the_library(embedder):
    (folder := Path(".etude/model")).mkdir(parents=True)
    for own, file in (("model.onnx", "onnx/model_quantized.onnx"), ("tokenizer.json",) * 2):
        (folder / own).symlink_to(try_to_load_from_cache(embedder, file))
    found = library_of(ENGLISH, "model").recall("the buyer wants her money returned")
    assert names(found) == ["refund-order"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [(None, "no such folder"), ([], "it needs"), (["model.onnx", "tokenizer.json"], "available")],
)
def test_an_unusable_folder_is_reported(tmp_path, caplog, files, cause):
    folder = tmp_path / "model"
    if files is not None:
        folder.mkdir()
        for file in files:
            (folder / file).write_text("damaged")
    assert names(library_of(ENGLISH, str(folder)).recall("refund")) == ["refund-order"]
    (message,) = caplog.messages
    assert cause in message
    assert str(folder) in message
