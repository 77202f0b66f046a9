"""Research features. Nothing but `library/` and the shells imports them."""
