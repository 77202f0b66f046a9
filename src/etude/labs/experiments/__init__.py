"""Running one stream of tasks in several arms, and comparing them."""
