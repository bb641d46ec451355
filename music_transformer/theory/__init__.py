"""Key, chords, pulse and bar lines, worked out from notes. No tokens and no torch."""
