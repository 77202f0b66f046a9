"""`etude proxy`, and its kill switch: `etude pause` and `etude resume`."""

from enum import StrEnum
from typing import Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    MayWriteOption,
    ReadOnlyOption,
    open_or_make_library,
)
from etude.cli.output import printable, say, say_json
from etude.errors import EtudeError
from etude.location import shown

commands = typer.Typer()

SWITCH_SECONDS = 0.0005


class ModeOption(StrEnum):
    record = "record"
    shadow = "shadow"
    act = "act"


@commands.command()
def proxy(
    upstream: Annotated[
        str, typer.Option(metavar="URL", help="The base URL that the client used before.")
    ],
    mode: Annotated[
        ModeOption,
        typer.Option(help="record, shadow (also report what skills would do) or act."),
    ] = ModeOption.record,
    port: Annotated[int, typer.Option(help="The port. 0 takes any that is free.")] = 8787,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Any address but loopback needs a token in ETUDE_TOKEN."
        ),
    ] = "127.0.0.1",
    read_only: ReadOnlyOption = None,
    may_write: MayWriteOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
) -> None:
    """Learn from an agent's traffic, and answer known turns.

    Set the agent's base URL to the proxy's. --read-only and --may-write hold for this run alone.
    SIGHUP makes it read etude.toml and skills/ again.
    """
    import signal

    if hasattr(signal, "SIGHUP"):  # Until the server takes it over, it would end the process
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    import gc
    import logging
    import os
    import sys

    from etude.library.traffic.relay import Relay
    from etude.serve.guard import is_loopback
    from etude.serve.proxy.app import proxy_app
    from etude.serve.proxy.upstream import Upstream
    from etude.serve.server import bind, serve

    class Printable(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return printable(super().format(record))

    target, token = Upstream(upstream), os.environ.get("ETUDE_TOKEN", "").strip()
    if target.url.port == port and is_loopback(target.url.host):
        raise EtudeError(f"--upstream is the proxy's own port, {port}. Choose another with --port.")
    if not token and not is_loopback(host):  # before anything listens there
        raise EtudeError(
            f"Other machines can reach {host}, so the proxy needs a token. "
            "Set ETUDE_TOKEN to a long random value, or leave out --host."
        )
    with bind(host, port) as listener:
        opened = open_or_make_library(library, read_only, may_write)
        relay = Relay(opened, mode.value)
        handler, log = logging.StreamHandler(), logging.getLogger("etude")
        handler.setFormatter(Printable())
        log.addHandler(handler)
        log.getChild("proxy").setLevel(logging.INFO)
        # A request needs the GIL many times, and each time would wait 5 ms for the recorder.
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()  # Else each full collection walks all that was imported, while requests wait
        path = "/v1" if target.url.path.rstrip("/").endswith("/v1") else ""
        lines = [
            f"Set the client's base URL to {{address}}{path}",
            f"Mode: {mode}. Upstream: {target}. Library: {shown(library)}.",
        ]
        if mode is ModeOption.act:
            lines.append(relay.standing())
        if not opened.policy.read_only:
            lines.append("No tool is named read-only, so none is read ahead. Use --read-only.")
        serve(proxy_app(relay, target, host, token), listener, "\n".join(lines), relay.reload)
    if relay.shadow:
        print(relay.shadow, file=sys.stderr)


@commands.command()
def pause(library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False) -> None:
    """Stop every write and turn of Etude's, until `resume`.

    It holds at once for every proxy and program that uses the library. Recording goes on.
    """
    from etude.library.operations import set_paused

    is_new = set_paused(library, True)
    if as_json:
        return say_json({"paused": True, "changed": is_new})
    return say(
        f"{shown(library)} {'is' if is_new else 'was already'} paused. "
        "Etude makes no write and no turn until `etude resume`."
    )


@commands.command()
def resume(library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False) -> None:
    """Let Etude act again, after `pause`."""
    from etude.library.operations import set_paused, settings_problem

    is_new = set_paused(library, False)
    if problem := settings_problem(library):
        raise EtudeError(f"The pause is lifted, but Etude cannot act yet. {problem}")
    if as_json:
        return say_json({"paused": False, "changed": is_new})
    if is_new:
        return say(f"{shown(library)} is resumed.")
    return say(f"{shown(library)} was not paused. To resume one skill, use `etude approve NAME`.")
