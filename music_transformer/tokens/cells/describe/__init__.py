"""The features' values, read from the board: a file for the step, and one for each question."""
