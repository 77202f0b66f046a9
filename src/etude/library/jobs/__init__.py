"""Workers, which take a library's learning and evaluating from DBOS queues.

`queue` hands jobs in and waits for them, `learning` and `evaluation` are the two kinds of job, and
`worker` is the process that does them.
"""
