"""The band model's scheme: a song as a grid of cells, each one part in one bar."""
