"""From a request to the skill that answers it, and the values in its slots."""
