import shutil
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest

import etude
from benchmarks.provider import Provider
from etude.library import scheduler
from etude.library.traffic import relay
from etude.serve.proxy import clients
from etude.serve.proxy.app import proxy_app
from etude.serve.proxy.upstream import Upstream
from etude.serve.server import serving
from etude.settings import save_settings
from examples import teacher
from examples.recording import draw, record

TAUGHT = [task for kind in (teacher.cancel, teacher.move) for task in draw(kind, 25, 0)]


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """A loaded machine must not miss the deadline, and only some tests want a learner."""
    monkeypatch.setattr(relay, "DEADLINE", 60)
    monkeypatch.setattr(scheduler, "MIN_PAUSE", 3600)
    monkeypatch.setattr(clients, "_relays", {})
    monkeypatch.setenv("SHOP_DB", "")


@pytest.fixture(scope="session")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught") / "library"
    library = etude.Library(folder, "none", teacher.READ_ONLY, ["*"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_DB", "")
        for task in TAUGHT:
            library.record(record(task)["messages"], success=True)
    library.learn()
    return folder


@pytest.fixture
def skilled(taught):
    """A library that can cancel an order, and redirect a customer's orders."""
    shutil.copytree(taught, "library")
    save_settings(Path("library"), audit=0)
    return etude.Library("library", read_only=teacher.READ_ONLY, may_write=["*"])


@pytest.fixture
def empty():
    return etude.Library("library", read_only=teacher.READ_ONLY, may_write=["*"])


@pytest.fixture(scope="session")
def _served():
    provider = Provider()
    with serving(provider) as url:
        provider.url = url
        yield provider


@pytest.fixture
def provider(_served):
    _served.__init__()
    return _served


@pytest.fixture
def new_task(provider):
    """A task that no library has seen, in which the teacher makes these calls."""

    def find(*names, kind=teacher.cancel):
        for task in draw(kind, 40, "new", avoid=TAUGHT):
            calls = [c for m in record(task)["messages"] for c in m.get("tool_calls", ())]
            if tuple(call["function"]["name"] for call in calls) == names:
                provider.tasks[task.request] = task
                return task
        raise LookupError(names)

    return find


@pytest.fixture
def task(new_task):
    return new_task("get_order", "cancel_order")


@pytest.fixture
def stored():
    """The episodes that came through the proxy, oldest first."""

    def load(library):
        with library._store.reading() as db:
            episodes = db.episodes.load([one.id for one in db.episodes.summaries()][::-1])
            return [episode for episode in episodes if episode.source == "proxy"]

    return load


def wait_until(is_so):
    deadline = time.monotonic() + 300
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def until():
    return wait_until


@dataclass
class Running:
    url: str
    relay: relay.Relay
    http: httpx2.Client
    stop: object

    def settle(self):
        """Until every request so far has ended and is recorded."""
        wait_until(lambda: self.relay.metrics.registry.get_sample_value("etude_in_flight") == 0)
        assert self.relay.flush()

    def count(self, name, **labels):
        return self.relay.metrics.registry.get_sample_value(f"etude_{name}_total", labels) or 0


@pytest.fixture
def proxy(provider):
    @contextmanager
    def running(library, mode, upstream, token):
        inner = relay.Relay(library._opened, mode)
        app = proxy_app(inner, Upstream(upstream or f"{provider.url}/v1"), token=token)
        with serving(app) as url, httpx2.Client(base_url=url, timeout=60) as http:
            yield url, inner, http

    with ExitStack() as every:

        def start(library, mode="record", upstream=None, token=None):
            own = every.enter_context(ExitStack())
            return Running(*own.enter_context(running(library, mode, upstream, token)), own.close)

        yield start
