"""Figures of 8 new bars after 32 of a song. Each task gives a table, with a column a source."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from music_transformer.evaluation.cells import measures
from music_transformer.evaluation.cells.classifier import statistics, told_apart
from music_transformer.evaluation.cells.trial import NEW_BARS, Trial
from music_transformer.evaluation.copying import longest_copies
from music_transformer.evaluation.statistics import Figures, Table, counted, means
from music_transformer.midi.piece import Piece
from music_transformer.theory.chords import TONES, chord_name
from music_transformer.tokens.cells.codec import steady_piece
from music_transformer.tokens.cells.song import CHORD_PART, CellSong

_FEWEST_PAIRS = 20  # to train a classifier on
_SHOWN = "repeated_cells", "rise_in_clashes", "change_of_density", "out_of_range"
_PHRASE = 8  # bars
# Four chords each: semitones above a major key's tonic, and whether the chord is minor.
_PROGRESSIONS = (
    ((0, 0), (7, 0), (9, 1), (5, 0)),
    ((9, 1), (5, 0), (0, 0), (7, 0)),
    ((2, 1), (7, 0), (0, 0), (9, 1)),
    ((5, 0), (4, 1), (2, 1), (10, 0)),
)


def continuation(trials: Iterable[Trial], training: Iterable[Piece] | None = None) -> Table:
    """Beside the real bars, and the last 8 bars played again. `training` is searched for copies."""
    rows: dict[str, list[Figures]] = {"model": [], "real": [], "again": []}
    scores: dict[str, list[float]] = {"model": [], "again": []}
    passages: dict[str, list[Piece]] = {"model": [], "real": []}
    same_parts = []  # the real bars, less any part that the primer has not heard
    for trial in trials:
        first, stop, real = trial.first, trial.stop, trial.song
        is_heard = real.counts()[:first].any(axis=0) | (np.arange(len(real.parts)) == CHORD_PART)
        same_parts.append(statistics(real.with_parts(is_heard), first, stop))
        again = real.with_bars(np.r_[:first, first - NEW_BARS : first])
        real_notes = measures.note_set(real.between(first, stop))
        for name, song in {"model": trial.continued(), "real": real, "again": again}.items():
            rows[name].append(statistics(song, first, stop))
            new = song.between(first, stop)
            if name in scores:
                scores[name].append(measures.f1(measures.note_set(new), real_notes))
            if name in passages:
                passages[name].append(steady_piece(new))
    if not rows["real"]:
        return {}

    table = {name: _shown(own) for name, own in rows.items()}
    for name in scores:
        table[name]["note_f1"] = float(np.mean(scores[name]))
        if len(rows[name]) >= _FEWEST_PAIRS:
            table[name]["told_from_real"] = told_apart(rows[name], rows["real"])
            table[name]["told_on_same_parts"] = told_apart(rows[name], same_parts)
    if training is not None:
        copies = longest_copies(passages["model"] + passages["real"], training)
        for name, own in zip(passages, np.reshape(copies, (2, -1)).tolist(), strict=True):
            table[name] |= {"longest_copy": max(own), "mean_longest_copy": float(np.mean(own))}
    return table


def _shown(rows: Sequence[Figures]) -> Figures:
    mean = means(rows)
    return {"pieces": len(rows)} | {name: mean[name] for name in _SHOWN if rows}


def novelty(trials: Iterable[Trial]) -> Table:
    rows: dict[str, list[Figures]] = {"novelty 0": [], "novelty 1": []}
    for trial in trials:
        for value, own in enumerate(rows.values()):
            own.append(statistics(trial.continued(novelty=value), trial.first, trial.stop))
    return {name: _shown(own) for name, own in rows.items()}


def density(trials: Iterable[Trial]) -> Table:
    """The notes against those of the 8 bars before, in doublings."""
    rows: dict[float, list[Figures]] = {0.5: [], 2: []}
    for trial in trials:
        for value, own in rows.items():
            figures = statistics(trial.continued(density=value), trial.first, trial.stop)
            own.append({name: figures[name] for name in ("rise_in_density", "rise_in_clashes")})
    return {f"density {value}": counted(own) for value, own in rows.items()}


def chords(trials: Iterable[Trial]) -> Table:
    """For one of four progressions in the song's key, with a chord to each bar."""
    rows = []
    for trial in trials:
        key = trial.song.key()
        tonic = key.tonic + 3 * (key.mode == "minor")
        steps = _PROGRESSIONS[trial.seed % len(_PROGRESSIONS)]
        given = np.resize([12 * minor + (tonic + step) % 12 for step, minor in steps], NEW_BARS)
        text = " | ".join(map(chord_name, given.tolist()))
        song = trial.continued(chords=text)
        new = song.between(trial.first, trial.stop)

        notes = new.pitched_notes()
        time = measures.sounding(new, notes, new.lines)
        start, end = measures.spans(new, notes)
        on_root = []
        for line, chord in zip(new.lines, given, strict=False):
            in_first_beat = notes["pitch"][(start < line + 1) & (end > line + 0.25)]
            on_root += [in_first_beat.min() % 12 == chord % 12] if len(in_first_beat) else []
        if on_root:
            on_tones = (time * TONES[given]).sum() / time.sum()
            rows.append(
                {
                    "on_chord_tones": on_tones,
                    "bass_on_root": float(np.mean(on_root)),
                    "out_of_range": measures.out_of_range(song.between(0, trial.first), new),
                }
            )
    return {"model": counted(rows)}


def ending(trials: Iterable[Trial]) -> Table:
    """Whether the tonic is the lowest note of the last sound, and is held for two beats or more."""
    rows = []
    for trial in trials:
        primer = trial.song.between(0, trial.first)
        new = trial.continued(ending=True).between(trial.first, trial.stop)
        notes = new.pitched_notes()
        if not len(primer.pitched_notes()):
            continue
        rests = False
        if len(notes):
            start, end = measures.spans(new, notes)
            sounds_last = end > end.max() - 0.5
            lowest = notes["pitch"][sounds_last].min()
            is_held = end.max() - start.max() >= 2 - 0.125
            rests = is_held and lowest % 12 == primer.key().tonic
        rows.append({"rests_on_tonic": float(rests)})
    return {"model": counted(rows)}


def loop(trials: Iterable[Trial]) -> Table:
    """The step from a loop's last bar to its first, beside the song's own steps between phrases.

    The loop begins with the song's fourth phrase. `no loop` is the same step without the direction.
    """
    rows: dict[str, list[Figures]] = {"model": [], "no loop": [], "own joins": []}
    for trial in trials:
        opening, begin = trial.opening, trial.first - _PHRASE
        if not trial.song.counts()[begin].any():
            continue
        silenced = trial.without(range(1, len(trial.song.parts)), stop=trial.second_before(begin))
        phrase = replace(trial, file=silenced)
        looped = phrase.continued(loop=True)
        last_bar = int(looped.notes["bar"][-1])
        rows["model"].append(_seam(looped, last_bar, int(looped.notes["bar"][0])))
        rows["no loop"].append(_seam(phrase.continued(), trial.stop - 1, begin))
        lines = range(opening + _PHRASE, trial.stop + 1, _PHRASE)
        rows["own joins"].append(means([_seam(trial.song, line - 1, line) for line in lines]))
    return {name: counted(own) for name, own in rows.items()}


def _seam(song: CellSong, before: int, after: int) -> Figures:
    one, other = (song.between(bar, bar + 1) for bar in (before, after))
    classes = measures.pitch_classes(one), measures.pitch_classes(other)
    return {
        "like_in_harmony": measures.likeness(*classes),
        "like_in_rhythm": measures.likeness(measures.rhythm(one), measures.rhythm(other)),
        "change_of_density": abs(measures.doublings(len(other.notes), len(one.notes))),
    }
