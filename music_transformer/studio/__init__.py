"""A local page for composing without a terminal."""
