"""Training examples for the band model."""
