"""Composing with the band model: from a job to a plan of cells, and on to notes."""
