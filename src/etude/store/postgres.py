"""A library's database on a PostgreSQL server, with pgvector.

A write takes a lock on one small table, which readers ignore. Unlike an advisory lock, that is
taken before the transaction's snapshot, so a write sees all that was committed while it waited.
Writes that run alongside each other share the lock, and the server keeps them serializable.
"""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, text
from sqlalchemy.exc import DBAPIError

from etude.errors import EtudeError, Unavailable, needing_extra
from etude.location import MALFORMED, shown
from etude.store.backend import BUSY, Access, Backend, Overtaken, stamp
from etude.store.schema import metadata

with needing_extra("postgres", "A library in PostgreSQL"):
    import psycopg
    from psycopg.adapt import Buffer, Loader
    from psycopg.conninfo import conninfo_to_dict

SET_UP_LOCK = int.from_bytes(b"etude")
REST = 4
"""After an attempt to connect has failed, none is made for this many times as long as it took."""

# Without these, each side would wait for hours on a machine that has vanished.
_CLIENT: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "etude",
}
_SESSION = (
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;"
    "SET jit = off"
)
_TABLES = text("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")

_AWAY = "Check that the server is running, and that this machine can reach it."
_DAMAGED = "Restore a backup into a new database with `etude copy`."
_NO_VECTOR = (
    "Etude needs pgvector 0.7 or later. Install it on the server, and as a superuser run "
    "CREATE EXTENSION vector in this database, in a schema that is on the search path."
)
# By the start of the error's code. The server gives none before a connection is made.
_ADVICE: dict[str, tuple[type[EtudeError], str]] = {
    "08": (Unavailable, _AWAY),
    "57P": (Unavailable, _AWAY),
    "55P03": (Unavailable, BUSY),
    "25006": (Unavailable, "This server takes no writes. Name the primary."),
    "40": (Overtaken, "Try again."),
    "23505": (Overtaken, "Try again, and if that fails, run `etude check`."),
    "23503": (Overtaken, "Try again, and if that fails, run `etude check`."),
    "53100": (EtudeError, "Free some space on the server's disk, and try again."),
    "53": (Overtaken, "The server is short of resources. Try again."),
    "42501": (EtudeError, "Connect as the owner of the database, or grant this role that right."),
    "42P01": (EtudeError, f"Part of the library is missing. {_DAMAGED}"),
    "42703": (EtudeError, f"Part of the library is missing. {_DAMAGED}"),
    "XX": (EtudeError, _DAMAGED),
}
_REFUSALS = {
    r'database ".*" does not exist': "Create it with `createdb`, or correct the URL.",
    r'password|role ".*" does not exist|authentication|pg_hba|permission denied': (
        "Check the user's name and password. A password is read from the URL, from PGPASSWORD "
        "or from ~/.pgpass."
    ),
    r"invalid .*value|certificate|SSL was required": "Correct the URL.",
}

# When a row of a batch fails, psycopg raises its error, and also warns that the rest were skipped.
# Writers that conflict run again, so that warning would only alarm.
logging.getLogger("psycopg").addFilter(
    lambda record: (
        not any(
            isinstance(argument, psycopg.errors.PipelineAborted) for argument in record.args or ()
        )
    )
)


class Postgres(Backend):
    if_foreign = "Name an empty database."

    def __init__(self, url: str) -> None:
        self.name = shown(url)
        try:
            self._connect = _Connector(_CLIENT | conninfo_to_dict(url))
        except (psycopg.Error, UnicodeError):  # Its message may quote the password.
            raise EtudeError(MALFORMED) from None
        super().__init__(
            create_engine(
                "postgresql+psycopg://",
                creator=self._connect,
                isolation_level="AUTOCOMMIT",  # `_opening` begins each transaction.
                max_overflow=-1,
                pool_pre_ping=True,
                use_native_hstore=False,
            )
        )

    def for_queue(self) -> tuple[Engine, str | None]:
        """Use a schema beside the library's, since a database may hold several libraries."""
        engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="READ COMMITTED",
            max_overflow=-1,
            pool_pre_ping=True,
            use_native_hstore=False,
        )
        with self._connection() as db:
            return engine, f"{db.scalar(text('SELECT current_schema()'))}_etude_queue"

    def tables(self, db: Connection) -> Sequence[str]:
        return db.scalars(_TABLES).all()

    def scrub(self) -> None:
        """Vacuum the tables, and renew their statistics.

        A full rewrite would stop the whole team. The statistics hold samples of the rows.
        """
        with self._connection() as db:
            db.exec_driver_sql(f"VACUUM (ANALYZE) {', '.join(metadata.tables)}")

    def damage(self, db: Connection) -> Iterator[str]:
        """Yield the indexes that are not valid.

        The server checks each page as it is read. `pg_amcheck` goes further, as a superuser.
        """
        query = text(
            "SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON oid = indrelid "
            "WHERE NOT indisvalid AND relnamespace = to_regnamespace(quote_ident(current_schema()))"
        )
        return (f"the index {name} is not valid" for name in db.scalars(query).all())

    def _opening(self, access: Access, wait: float, hasty: bool) -> Sequence[str]:
        if access == "read":
            return ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]
        is_alone = access == "write"
        steps = [
            f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if is_alone else 'SERIALIZABLE'}",
            _lock_timeout(wait),
            # A scan would conflict with every other writer, and stay planned as its table grew.
            "SET LOCAL enable_seqscan = off",
            *(["SET LOCAL synchronous_commit = off"] if hasty else []),
            f"LOCK {stamp.name} IN {'EXCLUSIVE' if is_alone else 'ROW SHARE'} MODE",
        ]
        return ["; ".join(steps)]

    @contextmanager
    def _first_transaction(self, wait: float) -> Iterator[Connection]:
        with self._connection() as db:
            db.exec_driver_sql(
                f"BEGIN ISOLATION LEVEL READ COMMITTED; {_lock_timeout(wait)};"
                f"SELECT pg_advisory_xact_lock({SET_UP_LOCK})"
            )
            if stamp.name in self.tables(db):
                db.exec_driver_sql(f"LOCK {stamp.name} IN EXCLUSIVE MODE")
            yield db

    def _prepare(self, db: Connection) -> None:
        if (encoding := db.scalar(text("SHOW server_encoding"))) != "UTF8":
            raise EtudeError(
                f"{self.name} has the encoding {encoding}, and Etude needs UTF8. "
                "Make a database with `createdb --encoding UTF8 --template template0`."
            )
        if not db.scalar(text("SELECT current_schema()")):
            raise EtudeError(f"{self.name}: its search path has no schema. Create the schema.")
        try:
            db.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector; SELECT NULL::halfvec")
        except DBAPIError as error:
            if error.connection_invalidated:
                raise
            raise EtudeError(f"{self.name}: {_cause(error)}. {_NO_VECTOR}") from error

    def _explained(self, error: DBAPIError) -> EtudeError:
        code, cause = _code(error), _cause(error)
        if code or not isinstance(error.orig, psycopg.OperationalError):
            known = (found for start, found in _ADVICE.items() if code.startswith(start))
            kind, advice = next(known, (EtudeError, ""))
        else:
            refused = (advice for words, advice in _REFUSALS.items() if re.search(words, cause))
            advice = next(refused, _AWAY)
            kind = Unavailable if advice == _AWAY else EtudeError
        return kind(f"{self.name}: {cause}. {advice}".strip())


class _Connector:
    """A server that does not answer would otherwise hold up each of a proxy's requests."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters: dict[str, Any] = parameters | {"client_encoding": "UTF8"}
        self._failure, self._rested_at = "", 0.0

    def __call__(self) -> psycopg.Connection[Any]:
        if (started := time.monotonic()) < self._rested_at:
            raise psycopg.OperationalError(self._failure)
        try:
            connection = psycopg.connect(autocommit=True, **self._parameters)
        except psycopg.errors.ConnectionTimeout as error:
            now = time.monotonic()
            self._failure, self._rested_at = str(error), now + REST * (now - started)
            raise
        connection.adapters.register_loader("numeric", _Number)
        connection.execute(_SESSION)
        return connection


class _Number(Loader):
    """A sum of integers, which would otherwise come as a Decimal."""

    def load(self, data: Buffer) -> float:
        return float(bytes(data)) if b"." in bytes(data) else int(bytes(data))


def _lock_timeout(wait: float) -> str:
    return f"SET LOCAL lock_timeout = {max(wait * 1000, 1):.0f}"  # 0 would mean for ever


def _code(error: DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""


def _cause(error: DBAPIError) -> str:
    """Return the first line alone, since the others may quote a row."""
    line = str(error.orig).strip().partition("\n")[0]
    return re.sub(r"^.*(?:failed|FATAL):\s+", "", line).rstrip(".")
