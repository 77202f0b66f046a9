"""Finding the slots and the wordings of requests."""
