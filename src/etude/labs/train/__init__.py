"""Training a small model to write skills that later tasks can use."""
