"""Installs Etude as a user would, and runs the main job outside the checkout.

The wheel is installed with the pinned versions, and the git URL with the newest that fit. The git
URL gives the last commit, so commit first. Each install has a new environment, with no extra.
Sizes are what it adds to that environment, compiled files included.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from shutil import copy
from stat import S_ISREG

from examples import shop, teacher
from examples.recording import write_log
from examples.stock import write_shop

ROOT = Path(__file__).resolve().parents[1]
WAYS = ("wheel", "git")
TARGET_MB = 500
SECONDS = 1800

PROGRAM = '''def status_of(order_id: int) -> str:
    """Say how an order stands."""
    return get_order(order_id)["status"]
'''
IMPORT_ALL = """
import importlib, json, pkgutil, etude
import pydantic_ai.models.anthropic, pydantic_ai.models.openai
lacking = set()
for module in pkgutil.walk_packages(etude.__path__, "etude.", onerror=lambda name: None):
    if not module.name.endswith("__main__") and ".migrations." not in module.name:
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            lacking.add(error.name.partition(".")[0])
        except etude.EtudeError:
            pass
print(json.dumps(sorted(lacking)))
"""
OF_EXTRAS = {"accelerate", "datasets", "dbos", "peft", "pgvector", "playwright", "psycopg"}
OF_EXTRAS |= {"torch", "transformers", "trl"}


class Installed:
    """An environment, and a folder in which a user works with it."""

    def __init__(self, environment: Path, folder: Path) -> None:
        self.environment, self.folder = environment, folder
        own = ("ETUDE_", "OPENAI_", "ANTHROPIC_", "PYTHON")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(own)}
        self.variables["SHOP_DB"] = str(folder / "shop.db")

    def start(self, program: str, *arguments: object) -> subprocess.Popen[str]:
        command = [self.environment / "bin" / program, *map(str, arguments)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.variables, **output)

    def run(self, program: str, *arguments: object, says: str = "", ends: int = 0) -> str:
        with self.start(program, *arguments) as process:
            try:
                output = process.communicate(timeout=SECONDS)[0]
            finally:
                process.kill()
        if process.returncode != ends or says not in output:
            sys.exit(f"{program} {arguments} should end with {ends} and say {says!r}:\n{output}")
        return output


def install(way: str, user: Installed) -> None:
    if way == "git":
        user.run("pip", "install", f"git+{ROOT.as_uri()}")
    else:
        user.run("pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        user.run("pip", "install", "-c", ROOT / "constraints.txt", *user.folder.glob("dist/*.whl"))


def size_of(folder: Path) -> tuple[int, int]:
    """The megabytes in its files, and in the blocks that they take on this disk."""
    stats = [path.lstat() for path in folder.rglob("*")]
    held = sum(one.st_size for one in stats if S_ISREG(one.st_mode))
    return round(held / 1e6), round(sum(one.st_blocks for one in stats) * 512 / 1e6)


def main_job(user: Installed) -> None:
    """A new library needs the migrations, and a dry run with a model needs the prompts."""
    write_log(user.folder / "runs.jsonl", teacher.runs(20))
    write_shop(user.folder / "shop.db", 0)
    copy(shop.__file__, user.folder / "shop.py")
    rules = ("--read-only", ",".join(teacher.READ_ONLY), "--may-write", "cancel_order")
    user.run("etude", "learn", "runs.jsonl", *rules, says="cancel-order")
    user.run("etude", "show", "cancel-order", says="Active pipeline")
    user.run("etude", "solve", "Cancel order 1042", "--tools", "shop.py", says="Done: ")
    user.run("etude", "solve", "Don't cancel order 1042", "--tools", "shop.py", ends=3)
    dry = user.run("etude", "learn", "--dry-run", "--model", "openai:none", "--json")
    if not json.loads(dry[dry.index("{") :])["model"]["calls"]:
        sys.exit(f"A dry run should count some questions to a model:\n{dry}")


def sandbox(user: Installed) -> None:
    skill = user.folder / "status-of"
    (skill / "scripts").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: status-of\ndescription: An order's status.\n---\n")
    (skill / "scripts" / "skill.py").write_text(PROGRAM)
    user.run("etude", "add", skill, says="Added 1 skill")
    user.run("etude", "run", "status-of", "order_id=1042", "--tools", "shop.py", says="cancelled")


def page(user: Installed) -> None:
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with user.start("etude", "ui", "--port", 0) as server:
        try:
            address = next(m[0] for x in server.stdout if (m := re.search(r"http://[\d.]+:\d+", x)))
            html = fetch(f"{address}/skills/cancel-order").read().decode()
            files = set(re.findall(r'"(/static/[^"]+)"', html))
            if "<svg" not in html or not files or not all(fetch(address + f).read() for f in files):
                sys.exit("The review page lacks its graph or its files.")
        finally:
            server.terminate()


def extras_named(user: Installed) -> list[str]:
    browsing = "import etude.browser; etude.browser.read_page()"
    with socket.socket() as unused:  # Holds a port at which nothing answers
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://127.0.0.1:{unused.getsockname()[1]}/etude"
        features = {
            "browser": ("python", "-c", browsing),
            "postgres": ("etude", "skills", "--library", url),
            "train": ("etude", "train", "--base", "none", "--steps", 0),
            "worker": ("etude", "worker"),
        }
        for extra, command in features.items():
            user.run(*command, says=f"needs the `{extra}` extra", ends=1)
    return list(features)


def measure(way: str, folder: Path) -> dict[str, object]:
    print(f"Installing from the {way}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    user, empty = Installed(folder / "venv", folder), size_of(folder / "venv")
    install(way, user)
    megabytes, on_disk = (b - a for a, b in zip(empty, size_of(user.environment), strict=True))
    packages = json.loads(user.run("pip", "list", "--format=json", "--disable-pip-version-check"))
    has_torch = any(package["name"] == "torch" for package in packages)
    print(f"{on_disk} MB in {len(packages)} packages. Running the main job", file=sys.stderr)
    for job in (main_job, sandbox, page):
        job(user)
    lacking = json.loads(user.run("python", "-c", IMPORT_ALL).splitlines()[-1])
    if undeclared := set(lacking) - OF_EXTRAS:
        sys.exit(f"Etude imports what it does not depend on: {', '.join(sorted(undeclared))}")
    figures = {"megabytes": megabytes, "on_disk": on_disk, "empty_on_disk": empty[1]}
    figures |= {"packages": len(packages), "torch": has_torch}
    return figures | {"main_job": True, "extras_named": extras_named(user)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--way", choices=WAYS, help="only this one")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the installs")
    arguments = parser.parse_args()
    found = {}
    with tempfile.TemporaryDirectory(prefix="etude-install-") as scratch:
        for way in [arguments.way] if arguments.way else WAYS:
            folder = Path(arguments.keep or scratch, way).resolve()
            folder.mkdir(parents=True)
            found[way] = measure(way, folder)
    is_met = all(one["on_disk"] < TARGET_MB and not one["torch"] for one in found.values())
    print(json.dumps(found | {"target_megabytes": TARGET_MB, "met": is_met}))


if __name__ == "__main__":
    main()
