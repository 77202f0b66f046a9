"""The types of columns, and the few statements, that are made to mean the same on each engine."""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, Dialect, Table, TypeDecorator
from sqlalchemy.types import TypeEngine, UserDefinedType

from etude.errors import GARBLED, Damaged

Item = TypeVar("Item")

BATCH = 500  # values in one query

Integer = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class StoredText(TypeDecorator[str]):
    """In the order of its bytes, whatever the server's locale.

    PostgreSQL cannot hold a NUL, and neither engine half an emoji, so these are replaced.
    """

    impl = sa.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return sa.Text(collation="C" if dialect.name == "postgresql" else None)

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or (value.isascii() and "\0" not in value):
            return value
        return value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Json(TypeDecorator[Any]):
    """As text, since PostgreSQL's own types refuse NaN. None is stored as JSON's null."""

    impl = sa.Text
    cache_ok = True
    hashable = False
    should_evaluate_none = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        try:
            return None if value is None else json.loads(value)
        except ValueError:
            raise Damaged(GARBLED) from None


class _HalfVector(UserDefinedType[bytes]):
    """pgvector's `halfvec`, of any length. It is read in its binary form, which is far quicker."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "HALFVEC"

    def bind_processor(self, dialect: Dialect) -> Any:
        return lambda value: value and str([half for (half,) in struct.iter_unpack("<e", value)])

    def column_expression(self, column: sa.ColumnElement[bytes]) -> sa.ColumnElement[bytes]:
        return sa.func.halfvec_send(column, type_=self)

    def result_processor(self, dialect: Dialect, coltype: object) -> Any:
        def little_endian(sent: bytes) -> bytes:
            halves = bytearray(sent[4:])  # after its length
            halves[::2], halves[1::2] = halves[1::2], halves[::2]
            return bytes(halves)

        return lambda sent: sent and little_endian(sent)


Embedding = sa.LargeBinary().with_variant(_HalfVector(), "postgresql")
"""In Python, the bytes of little-endian 16-bit floats."""


def batches(values: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Split values into batches that are each small enough for one query."""
    return (values[start : start + BATCH] for start in range(0, len(values), BATCH))


def insert_new(db: Connection, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
    """Insert rows, passing over any whose key is taken."""
    if rows:
        insert = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert
        db.execute(insert(table).on_conflict_do_nothing(), rows)


def insert_each(
    db: Connection, table: Table, varying: str, texts: Sequence[str], **same: str
) -> None:
    """Insert a row for each of many plain texts, without SQLAlchemy's work on each."""
    into = f"INSERT INTO {table.name} ({', '.join([varying, *same])})"
    if db.dialect.name == "postgresql":
        statement = f"{into} SELECT unnest(%s::text[]){', %s' * len(same)}"
        db.exec_driver_sql(statement, [(list(texts), *same.values())])
    else:
        statement = f"{into} VALUES (?{', ?' * len(same)})"
        db.exec_driver_sql(statement, [(text, *same.values()) for text in texts])


def last_id(db: Connection, table: Table) -> int:
    """Return the highest number that the table has given to a row, even to one that is gone."""
    assert table.autoincrement_column is not None
    query = "SELECT seq FROM sqlite_sequence WHERE name = :table"
    if db.dialect.name == "postgresql":
        query = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, :column))"
    highest = db.scalar(sa.select(sa.func.max(table.autoincrement_column)))
    return max(highest or 0, db.scalar(sa.text(query), _numbered(table)) or 0)


def set_last_id(db: Connection, table: Table, last: int) -> None:
    statements = ["SELECT setval(pg_get_serial_sequence(:table, :column), :last)"]
    if db.dialect.name == "sqlite":
        statements = ["DELETE FROM sqlite_sequence WHERE name = :table"]
        if table.dialect_options["sqlite"]["autoincrement"]:
            statements.append("INSERT INTO sqlite_sequence VALUES (:table, :last)")
    for statement in statements:
        db.execute(sa.text(statement), _numbered(table) | {"last": last})


def _numbered(table: Table) -> dict[str, Any]:
    return {"table": table.name, "column": table.primary_key.columns[0].name}
