"""The base of the repositories, and how their methods come by a transaction."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from sqlalchemy import Connection

if TYPE_CHECKING:
    from etude.store.database import Store
    from etude.store.transaction import Repositories, Transaction

Method = TypeVar("Method", bound=Callable[..., Any])
_Work = Callable[["Transaction"], object]


class Repository:
    """The queries about one subject.

    Reached through a transaction, its methods run in that. Reached through a `Store`, each call
    opens the kind of transaction that the method's decorator names.
    """

    def __init__(self, owner: "Repositories") -> None:
        self._owner = owner

    @property
    def _db(self) -> Connection:
        connection = self._owner._connection
        assert connection is not None, "A public method needs one of the decorators below."
        return connection


def reads(method: Method) -> Method:
    return _transactional(method, _read)


def writes(method: Method) -> Method:
    return _transactional(method, _write)


def writes_alongside(method: Method) -> Method:
    """Mark a write that may run twice: see `Store.alongside`."""
    return _transactional(method, lambda store, work: store.alongside(work))


def _read(store: "Store", work: _Work) -> object:
    with store.reading() as db:
        return work(db)


def _write(store: "Store", work: _Work) -> object:
    with store.writing() as db:
        return work(db)


def _transactional(method: Method, run: Callable[["Store", _Work], object]) -> Method:
    @wraps(method)
    def call(self: Repository, /, *args: object, **options: object) -> object:
        if self._owner._connection is not None:
            return method(self, *args, **options)

        def work(db: "Transaction") -> object:
            result = method(type(self)(db), *args, **options)
            # A lazy result could not be read once its transaction has ended.
            return iter(list(result)) if isinstance(result, Iterator) else result

        return run(cast("Store", self._owner), work)

    return cast(Method, call)
