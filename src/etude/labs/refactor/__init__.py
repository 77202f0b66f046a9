"""Finding the code that several programs share, and making it a skill that they call."""
