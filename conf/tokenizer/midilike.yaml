name: midilike
