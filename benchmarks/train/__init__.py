"""Training the skill writer, on record offices that are made up for it."""
