"""MidiTok's schemes REMI, TSD and MIDI-Like, in one stream with instruments."""
