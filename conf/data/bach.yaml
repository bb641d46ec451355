# The four-part chorales of the music21 package.
name: bach
