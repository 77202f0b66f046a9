"""Practising tasks in an environment, to learn programs from them."""
