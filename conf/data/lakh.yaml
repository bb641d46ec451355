# The Clean MIDI subset of the Lakh MIDI Dataset, downloaded or at --data.
name: lakh
