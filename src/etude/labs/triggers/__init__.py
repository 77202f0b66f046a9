"""Whether skills are recalled for the right requests, and descriptions that do better."""
