"""Explaining where an argument comes from."""
