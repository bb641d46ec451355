"""Tasks for models of MidiTok's schemes."""
