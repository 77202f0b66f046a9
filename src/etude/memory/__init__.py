"""What is remembered of a user: facts, earlier conversations, and the paging of a long one.

`recollection.py` is what one message gets from memory, in `advise`, `solve` and `etude chat` alike.
`extraction.py` is what messages give to it: new facts, and requests to forget, which `topics.py`
reads and `erasure.py` carries out. `facts.py` and `history.py` store and search.
"""
