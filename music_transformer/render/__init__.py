"""Music as sound and as pictures."""
