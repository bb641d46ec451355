"""Which General MIDI instruments can play each other's parts."""

# General MIDI's own families of eight will not do: one holds both the violin and the timpani. Each
# group here shares a register and a way of playing. A group is a run of programs, so that swaps
# within groups leave the groups in order.
RELATED_PROGRAMS = {
    "acoustic pianos": range(0, 4),
    "electric pianos": range(4, 6),
    "harpsichord and clavinet": range(6, 8),
    "celesta, glockenspiel and music box": range(8, 11),
    "vibraphone and marimba": range(11, 13),
    "electric organs": range(16, 19),
    "church and reed organs": range(19, 21),
    "accordions and harmonica": range(21, 24),
    "acoustic guitars": range(24, 26),
    "clean electric guitars": range(26, 28),
    "distorted guitars": range(29, 31),
    "basses": range(32, 40),
    "violin and viola": range(40, 42),
    "cello and double bass": range(42, 44),
    "string ensembles": range(48, 52),
    "voices": range(52, 55),
    "brass sections": range(61, 64),
    "soprano and alto saxophones": range(64, 66),
    "tenor and baritone saxophones": range(66, 68),
    "oboe and English horn": range(68, 70),
    "flutes": range(72, 76),
    "whistle and ocarina": range(78, 80),
    "square and sawtooth leads": range(80, 82),
    "synth pads": range(88, 96),
}


def related_programs(program: int) -> range:
    """The programs that could play this one's part. It is among them, and may be the only one."""
    for group in RELATED_PROGRAMS.values():
        if program in group:
            return group
    return range(program, program + 1)
