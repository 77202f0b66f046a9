"""A least-recently-used cache of texts, bounded by their size. Threads may share one."""

import threading
from collections import OrderedDict

OVERHEAD = 200  # bytes that an entry takes, apart from its texts


class LruCache:
    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._values: OrderedDict[str, str] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> str | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: str, value: str) -> None:
        with self._lock:
            if key in self._values:
                self._room += _size(key, self._values.pop(key))
            self._values[key] = value
            self._room -= _size(key, value)
            while self._room < 0:
                self._room += _size(*self._values.popitem(last=False))


def _size(key: str, value: str) -> int:
    return OVERHEAD + len(key) + len(value)
