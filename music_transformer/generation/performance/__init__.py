"""Tasks for models of performance events."""
