"""The feedback loop: from what people rejected to a tested, proposed edit."""
