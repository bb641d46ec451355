"""MIDI files and the notes in them. Nothing here imports torch."""
