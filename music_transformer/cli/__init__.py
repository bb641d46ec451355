"""The command line: the only place that prints, exits or uses Hydra."""
