"""A skill's life: admission, approval, use, attribution and suspension."""
