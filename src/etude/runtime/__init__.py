"""Running pipelines: a pure stepper, and the tools that it drives."""
