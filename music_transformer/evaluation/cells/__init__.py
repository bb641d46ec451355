"""Figures for a model of cells.

loss          bits a note, by question
trial         a real song, and the composer's results for it, on one grid
measures      what can be counted in some bars
classifier    telling made bars from real ones
continuing    figures of new bars after a song's own
lasting       figures of a long continuation
arranging     figures of rewritten and added parts
report        the tasks by name
"""
