"""Performance events: music as it is played, on one instrument, free in time, with dynamics."""
