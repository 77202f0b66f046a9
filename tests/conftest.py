import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from engines import empty, execute, new_database, runs_on_both, server_url, share_folders
from filelock import FileLock
from hypothesis import HealthCheck, settings
from scripted_model import ScriptedModel

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is installed, a skipped test means that the set-up broke."""
    report = yield
    if report.skipped and os.environ.get("ETUDE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"ETUDE_NO_SKIPS is set, and this test skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name in ("ETUDE_LIBRARY", "ETUDE_WORKDIR", "ETUDE_MODEL") or name.startswith(
            ("OPENAI_", "ANTHROPIC_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def own_modules(tmp_path, monkeypatch):
    """A module that one test wrote and loaded must not stand in for another's of the same name."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if str(file).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def scripted(own_folder, monkeypatch):
    """A model server on loopback. Pass `scripted.name` as the model."""
    with ScriptedModel() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
    assert not server.problems, "\n".join(server.problems)


@pytest.fixture(scope="session")
def _database():
    with new_database(server_url()) as url:
        execute(url, "CREATE EXTENSION vector")
        yield url


@pytest.fixture
def postgres(_database, tmp_path_factory, monkeypatch):
    """The URL of an empty database."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    yield _database
    empty(_database)


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where to make a library: first a folder, then a URL."""
    is_folder = request.param == "sqlite"
    return str(tmp_path / "lib") if is_folder else request.getfixturevalue("postgres")


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request, monkeypatch):
    """With "postgres", each folder that is opened as a library is a database's working copy."""
    if request.param == "postgres":
        share_folders(request.getfixturevalue("postgres"), monkeypatch)
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever needs the server is slow, without saying so."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = [*item.fixturenames, *(value for value in parameters if isinstance(value, str))]
        if "postgres" in names:
            item.add_marker(pytest.mark.slow)


def pytest_generate_tests(metafunc):
    if runs_on_both(metafunc.definition.nodeid):
        metafunc.parametrize("listed_engine", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def listed_engine(request, monkeypatch):
    """As `engine`, for the tests that engines.py lists."""
    if getattr(request, "param", None) == "postgres":
        share_folders(request.getfixturevalue("postgres"), monkeypatch)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives a folder that `make(folder)` fills once in a run, for all of its processes to copy."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root

    def folder_of(name, make):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def shop_library(made_once):
    """Gives a library that has learned these kinds of the shop's tasks."""
    from benchmarks.worlds.harness import World, learn, lessons
    from examples import teacher

    def library_for(kinds):
        world = World(teacher.READ_ONLY, kinds)
        return (
            made_once("-".join(kinds), lambda at: learn(world, lessons(world, 30, seed=0), at))
            / "library"
        )

    return library_for


@pytest.fixture(scope="session")
def learned_shop(made_once):
    return made_once("demo", _learn_the_demo)


def _learn_the_demo(folder):
    import etude
    from etude.settings import save_settings
    from examples import demo, teacher
    from examples.recording import write_log
    from examples.stock import write_shop

    write_shop(folder / "shop.db", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_DB", "")  # The teacher sets it
        write_log(folder / "runs.jsonl", teacher.runs(demo.EXAMPLES))
    save_settings(folder / ".etude", read_only=list(teacher.READ_ONLY), may_write=["cancel_order"])
    etude.Library(folder / ".etude", "none").learn(folder / "runs.jsonl")


@pytest.fixture
def demo_shop(learned_shop, own_folder, tmp_path, monkeypatch, pytestconfig):
    """The test's folder, with the demo's shop, logs and library, as the manual's reader has it."""
    shutil.copytree(learned_shop, tmp_path, dirs_exist_ok=True)
    shutil.copytree(pytestconfig.rootpath / "examples", tmp_path / "examples")
    (tmp_path / "logs").mkdir()
    shutil.copy(tmp_path / "runs.jsonl", tmp_path / "logs")
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `etude ARGS` in this process, and gives its returncode, stdout and stderr."""
    from etude.cli import main

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["etude", *map(str, args)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        code = ended.value.code or 0
        if isinstance(code, str):
            code, err = 1, f"{err}{code}\n"
        return subprocess.CompletedProcess(args, code, out, err)

    return run
