"""A small disk and a PostgreSQL server, each of this process's own, so that they can be broken."""

import ctypes
import errno
import os
import pwd
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.faults.children import apart
from benchmarks.faults.places import sql

# From Linux's headers.
NEW_MOUNTS, NEW_USERS, PRIVATE_THROUGHOUT, CAPABILITIES = 0x20000, 0x10000000, 0x44000, 0x20080522


def mount_small_disk(folder: Path, megabytes: int) -> bool:
    """A tmpfs that only this process and its children see. False where that is not allowed."""
    # A child tries first, since there is no way back from an attempt that fails half-way.
    return apart(_mount, folder, megabytes) and _mount(folder, megabytes)


def _mount(folder: Path, megabytes: int) -> bool:
    libc, user, group = ctypes.CDLL(None), os.getuid(), os.getgid()
    if not hasattr(libc, "unshare") or libc.unshare(NEW_MOUNTS | (NEW_USERS if user else 0)):
        return False
    if user:
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        try:
            for name, line in maps.items():
                Path("/proc/self", name).write_text(line)
        except PermissionError:
            return False
    options = f"size={megabytes}m,mode=1777".encode()
    return not (
        libc.mount(None, b"/", None, PRIVATE_THROUGHOUT, None)
        or libc.mount(b"tmpfs", bytes(folder), b"tmpfs", 0, options)
        # A new namespace grants the right to write in read-only folders too.
        or (user and libc.capset((ctypes.c_uint32 * 2)(CAPABILITIES, 0), bytes(24)))
    )


@contextmanager
def filled(disk: Path, room: int) -> Iterator[None]:
    """A disk from `mount_small_disk`, with so many bytes free."""
    assert disk.is_mount() and shutil.disk_usage(disk).total <= 2**28, "Only fill a small disk"
    with (ballast := disk / "ballast").open("wb", buffering=0) as file:
        try:
            while file.write(bytes(2**20)):
                pass
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        file.truncate(max(file.tell() - room, 0))
    try:
        yield
    finally:
        ballast.unlink()


def ordinary_user() -> int:
    """Root may write anywhere, and PostgreSQL will not run as root."""
    return os.getuid() or pwd.getpwnam("nobody").pw_uid


def hand_over(root: Path) -> None:
    for path in (root, *root.rglob("*")):
        os.chown(path, ordinary_user(), -1)


def server_programs(url: str) -> Path:
    """The folder of `initdb` and `pg_ctl`: those of a server on this machine, or on the PATH."""
    [(folder,)] = sql(url, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    if not (found := shutil.which("initdb", path=folder) or shutil.which("initdb")):
        raise RuntimeError("This part starts a server of its own. Put `initdb` on the PATH.")
    return Path(found).parent


class Server:
    """On a free port of loopback."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self._programs, self.data = programs, folder / "data"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        (folder / "password").write_text(password := os.urandom(16).hex())
        self.url = f"postgresql://etude:{password}@127.0.0.1:{self._port}/postgres"
        hand_over(folder)
        options = "--username etude --auth password --pwfile password --encoding UTF8 --no-locale"
        self._run("initdb", *options.split(), "--no-sync", "--data-checksums")

    def start(self) -> None:
        options = f"-p {self._port} -h 127.0.0.1 -k '' -c shared_buffers=16MB -c autovacuum=off"
        self._run("pg_ctl", "start", "-t", "600", "-o", options, "-l", str(self.data / "log"))

    def stop(self, mode: str = "immediate") -> None:
        """By default as in a crash: with no checkpoint, and no goodbye to its clients."""
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-t", "600", "-m", mode)

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, "-D", self.data, *arguments]
        done = subprocess.run(
            command, user=ordinary_user(), cwd=self.data.parent, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")


@contextmanager
def own_server(programs: Path) -> Iterator[Server]:
    with TemporaryDirectory(prefix="etude-server-") as folder:
        server = Server(programs, Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
