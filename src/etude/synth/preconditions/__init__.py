"""What stayed the same in the examples, and so must stay the same before a write."""
