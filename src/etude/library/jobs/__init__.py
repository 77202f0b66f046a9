"""Workers, which take a library's learning and evaluating from DBOS queues.

`queue` hands jobs in and waits for them, `learning` and `evaluating` are the two kinds of job, and
`working` is the worker's process.
"""
