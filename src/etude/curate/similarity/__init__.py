"""Whether two skills say the same thing."""
