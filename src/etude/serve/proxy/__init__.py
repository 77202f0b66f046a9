"""Moving bytes between an agent and its model, as a server (`app`) or in a client (`clients`).

What is recorded and answered is decided in `library.traffic`.
"""
