"""Every use case, written once. The shells call these, and nothing below them."""
