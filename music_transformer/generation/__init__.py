"""Sampling from a model. Only the engines that need torch import it."""
