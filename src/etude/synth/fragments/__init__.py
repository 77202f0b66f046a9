"""Skills that start in the middle of a conversation: reads made ahead, and single steps."""
