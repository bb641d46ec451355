# The MIDI files under --data.
name: folder
