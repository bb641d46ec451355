"""The writer for models of cells: each job becomes a choice of cells, and those become notes."""

import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from music_transformer.config import Sampling, require
from music_transformer.generation.cells import jobs, loops, players
from music_transformer.generation.cells.heads import new_questions
from music_transformer.generation.cells.plan import TEMPERATURE
from music_transformer.generation.cells.planning import Job, plan_of, sheet_bars
from music_transformer.generation.cells.sampler import sample
from music_transformer.generation.cells.variation import Repeat, Variation, fingerprint
from music_transformer.generation.directions import Directions
from music_transformer.generation.lengths import bars_of
from music_transformer.generation.runtime import Runtime
from music_transformer.generation.writer import Length, Request, Writer, Written
from music_transformer.midi.events import BEND, KEY_SIGNATURE, METRE, MidiFile, metre_payload
from music_transformer.midi.expression import GESTURES, Move, copy_expression
from music_transformer.midi.gap import Gap
from music_transformer.midi.piece import Part
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import ACCOMPANIMENT, Tune
from music_transformer.theory.bars import Bars, Metre
from music_transformer.theory.chord_symbols import read_key
from music_transformer.theory.spelling import Signature
from music_transformer.tokens.cells.precompiling import precompiling
from music_transformer.tokens.cells.song import CHORD_PART

# A variation that is empty, or the same as another or as the original, is drawn again, hotter.
_TRIES, _HOTTER = 6, 1.25
_SAME_SECOND = 0.1


class CellWriter(Writer):
    sampling = Sampling(temperature=TEMPERATURE)
    has_instruments = True
    has_anchor = False
    arranges = True
    follows = frozenset(field.name for field in fields(Directions))

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def blank_primer(self, request: Request) -> Primer:
        asked = request.directions
        tempo = asked.tempo or players.some_tempo(np.random.default_rng(request.seed))
        primer = Primer.blank(tempo, Metre.parse(asked.metre or "4/4"))
        if asked.key is None:
            return primer
        signature = Signature.of(read_key(asked.key))
        payload = struct.pack("b?", signature.fifths, signature.is_minor)
        return replace(primer, file=primer.file.with_meta(0, 0, KEY_SIGNATURE, payload))

    def continue_(
        self, primer: Primer, length: Length, band: Sequence[Part], request: Request
    ) -> Written:
        if not len(primer.piece) and not band:
            band = players.some_line_up(np.random.default_rng(request.seed))
        if request.directions.loop and len(primer.piece):
            primer = loops.without_opening_silence(primer, bars_of(primer, request.directions))
        job, join, until = jobs.continuation(primer, length, band, request.directions)
        opening = job.sheet.song.notes[:0]
        if request.directions.loop and not len(primer.piece) and job.stop > 1:
            job, opening = self._after_first_bar(job, request)

        primer, files = _in_its_metre(replace(primer, join=join), job.sheet.bars), []
        for notes, repeats in self._write(job, request):
            new = job.sheet.piece(np.concatenate([opening, notes]), until)
            file = _with_expression(primer.with_notes(new, until), job, repeats, join, until)
            if request.directions.loop:
                file = loops.ending_at(file, round(float(primer.piece.tempo.ticks(until))))
            files.append(file)
        loop = until if request.directions.loop else None
        return Written(files, primer.piece, join, loop, job.sheet.bars)

    def accompany(self, tune: Tune, band: Sequence[Part], request: Request) -> Written:
        gap = Gap(tune.file, tune.song, 0, tune.song.duration, parts=())
        return self.infill(gap, band or [ACCOMPANIMENT], request, melody=tune.part)

    def infill(
        self, gap: Gap, added: Sequence[Part], request: Request, melody: int | None = None
    ) -> Written:
        require(not request.directions.loop, "only a continuation can be a loop")
        job, files = jobs.rewriting(gap, added, request.directions, melody), []
        for notes, repeats in self._write(job, request):
            file = gap.with_notes(job.sheet.piece(notes, gap.stop))
            files.append(_with_expression(file, job, repeats, gap.start, gap.stop))
        return Written(files, gap.kept(), gap.start, bars=job.sheet.bars)

    def _after_first_bar(self, job: Job, request: Request) -> tuple[Job, np.ndarray]:
        """A loop from nothing needs a first bar to lead back to. Gives the rest, and that bar."""
        directions = replace(job.directions, loop=False)
        first_bar = replace(job, stop=1, rules=job.rules[:1], directions=directions)
        [(notes, _)] = self._write(first_bar, replace(request, count=1, progress=None))
        notes = notes[notes["part"] != CHORD_PART]
        sheet = replace(job.sheet, song=job.sheet.song.with_notes(notes))
        if job.directions.density is not None:  # the first bar has it already
            job = replace(job, directions=replace(job.directions, density=1))
        return replace(job, sheet=sheet, first=1, rules=job.rules[1:]), notes

    def _write(self, job: Job, request: Request) -> list[tuple[np.ndarray, list[Repeat]]]:
        """Each variation's notes and repeats, in the sheet's bars."""
        plan, random = plan_of(job), np.random.default_rng(request.seed)
        bars, seen = sheet_bars(job)[0], {fingerprint(job.replaced), fingerprint(job.replaced[:0])}
        sampling = request.sampling
        with precompiling():  # on first use, while the model is exported
            questions = new_questions(self.runtime.weights("heads."))
        chosen: list[tuple[np.ndarray, list[Repeat]]] = []
        for tries_left in reversed(range(_TRIES if sampling.temperature else 1)):
            wanted = request.count - len(chosen)
            engine = self.runtime.new_engine()
            for each in sample(plan, engine, questions, wanted, sampling, random, request.progress):
                notes, repeats = _on_the_sheet(each, bars)
                if (heard := fingerprint(job.within(notes))) not in seen or not tries_left:
                    seen.add(heard)
                    chosen.append((notes, repeats))
            if len(chosen) == request.count:
                break
            sampling = replace(sampling, temperature=min(sampling.temperature * _HOTTER, 100))
        return chosen


def _in_its_metre(primer: Primer, bars: Bars) -> Primer:
    """With the new bars' time signature, if the file has left off in that of a shortened bar."""
    metre, stated = tuple(bars.metres[-1].tolist()), primer.piece.metres
    if bars.source != "file" or not stated or stated[-1][1:] == metre:
        return primer
    second = bars.seconds[np.flatnonzero((bars.metres != metre).any(axis=1)).max(initial=-1) + 1]
    if second <= stated[-1][0]:
        return primer
    tick = round(float(primer.piece.tempo.ticks(second)))
    return replace(primer, file=primer.file.with_meta(tick, 0, METRE, metre_payload(*metre)))


def _on_the_sheet(variation: Variation, bars: np.ndarray) -> tuple[np.ndarray, list[Repeat]]:
    """Its notes and repeats, in the sheet's bars. `bars` has one for each of the plan's."""
    notes = variation.notes
    notes["bar"] = bars[notes["bar"]]
    return notes, [Repeat(part, bars[bar], bars[source]) for part, bar, source in variation.repeats]


def _with_expression(
    file: MidiFile, job: Job, repeats: list[Repeat], start: float, stop: float
) -> MidiFile:
    """The file, with the bends and controllers of each whole bar's source.

    A rewritten bar keeps its own controllers. A channel that two parts share is left alone.
    """
    lines = job.sheet.grid.seconds(job.sheet.grid.lines)
    sharing = Counter(part.address for part in job.sheet.parts if part.track is not None)
    moves: dict[Part, list[Move]] = {}
    for number, bar, source in repeats:
        part = job.sheet.parts[number - 1]
        if number == CHORD_PART or part.track is None or sharing[part.address] > 1:
            continue
        if lines[bar] > start - _SAME_SECOND and lines[bar + 1] < stop + _SAME_SECOND:
            copy = max(lines[bar], start), min(lines[bar + 1], stop)
            moves.setdefault(part, []).append((lines[source], lines[source + 1], *copy))
    return copy_expression(file, moves, (BEND,) if job.rewrites else GESTURES)
