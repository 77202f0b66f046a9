"""Which code made a kept result. A version number would not do: installs from git share one."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def build_id(*packages: str) -> str:
    digest, root = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted(path for name in packages for path in (root / name).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
