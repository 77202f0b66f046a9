"""What a library survives: kills, crowds of writers, failing disks and servers, and bad input.

Each part gives its figures and a list of `problems`, which should be empty. The tests in
tests/faults run the same parts at small sizes.
"""

import sys


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
