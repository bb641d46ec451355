"""The generate command."""

import io
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

from tqdm import tqdm

from music_transformer.checkpoint import NON_COMMERCIAL
from music_transformer.cli.main import say
from music_transformer.cli.outputs import Outputs, write_beside
from music_transformer.composer import AUTO, DEFAULT_SECONDS, ENGINES, Composer, model_for
from music_transformer.composition import Composition
from music_transformer.config import Sampling, require
from music_transformer.generation.directions import Directions
from music_transformer.generation.spans import gap_of_bars, open_primer
from music_transformer.midi.gap import Gap
from music_transformer.midi.piece import Piece
from music_transformer.midi.tune import Tune
from music_transformer.render.audio import read_soundfont, require_renderer

_SAMPLING = {
    "temperature": "below 1 is safer and above 1 wilder; 0 always takes the likeliest token",
    "top_k": "draw from this many likeliest tokens; 0 is all",
    "top_p": "draw from the likeliest tokens (for piano, pitches) that have this probability",
    "min_p": "drop tokens less than this share as likely as the likeliest",
    "anchor": "how strongly piano music keeps to its key, register and pace; 0 is not at all",
}
_ONLY_TO_CONTINUE = ("seconds", "bars", "primer_seconds", "primer_bars", "loop")


def _span(text: str) -> tuple[float, float]:
    try:
        start, stop = map(float, text.split(":"))
    except ValueError:
        raise ArgumentTypeError(f"{text} is not a span of seconds, such as 20:28") from None
    return start, stop


def _bar_span(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–:]\s*(\d{1,9})\s*)?", text):
        return int(match[1]), int(match[2] or match[1])
    raise ArgumentTypeError(f"{text} is not a span of bars, such as 9-12")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--primer", type=Path, metavar="FILE", help="the MIDI or MusicXML file to continue")
    add("--primer-seconds", type=float, metavar="S", help="use only this much of the primer")
    add("--primer-bars", type=int, metavar="N", help="use only this many bars of the primer")
    add("--seconds", type=float, metavar="S", help=f"of new music ({DEFAULT_SECONDS})")
    add("--bars", type=int, metavar="N", help="of new music, in place of --seconds")
    add("--instruments", metavar="A,B", help='General MIDI names, such as "flute,cello,drums"')
    add("--melody", type=Path, metavar="FILE", help="a tune to accompany")
    add("--track", metavar="NAME|N", help="the parts to rewrite, or the melody's part")
    add("--infill", type=_span, metavar="A:B", help="rewrite these seconds of the primer")
    add("--infill-bars", type=_bar_span, metavar="A-B", help="rewrite these bars of the primer")
    add("--add", metavar="A,B", help='new parts for the primer, such as "bass,drums" or "melody"')
    add("--chords", metavar="TEXT", help='chords to follow, such as "Am F | C | G7/B"')
    add("--key", metavar="KEY", help='such as "D minor"')
    add("--tempo", type=float, metavar="BPM", help="of new music, or the primer's if it is misread")
    add(
        "--metre", metavar="N/D", help="such as 3/4: of new music, or the primer's if it is misread"
    )
    add("--novelty", type=float, metavar="0..1", help="0 repeats the song, 1 writes a new section")
    add("--density", type=float, metavar="X", help="times the usual number of notes")
    add("--ending", action="store_true", help="come to a close")
    add("--loop", action="store_true", help="lead back into the first bar")
    add("--checkpoint", metavar="NAME|DIR", help="a model or a run (the bundled one that suits)")
    add("--seed", type=int, metavar="N", help="repeat an earlier result")
    add("--variations", type=int, default=1, metavar="N", help="write several alternatives")
    add("--out", metavar="FILE", help="this .mid or .musicxml file (a new name in outputs/)")
    add("--plot", action="store_true", help="draw a piano roll beside each file")
    add("--audio", action="store_true", help="write a WAV file beside each file")
    add("--soundfont", type=Path, metavar="FILE", help="your own .sf2, for --audio")
    for name, default in asdict(Sampling()).items():
        shown = "by model" if name in ("temperature", "top_p") else default
        flag, text = "--" + name.replace("_", "-"), f"{_SAMPLING[name]} ({shown})"
        add(flag, type=type(default), metavar="X", help=text)
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--engine", choices=ENGINES, default="auto", help="torch is exact, and slower on a CPU")
    add("overrides", nargs="*", metavar="key=value", help="such as sampling.temperature=0.9")


def main(args: Namespace) -> None:
    sampling = _sampling(args)
    _check(args)
    outputs = _outputs(args)
    compose = _task(args)
    layout = "Composing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None) as bar:
        results = compose(
            seed=args.seed, progress=lambda share: bar.update(max(share - bar.n, 0)), **sampling
        )
    # The music is written first, so that nothing that fails later can lose it.
    paths = [outputs.write(result) for result in results]
    model = results[0].model
    terms = " (its weights are for non-commercial use)" if model in NON_COMMERCIAL else ""
    say(f"Model {model}, seed {results[0].seed}{terms}")
    for result, path in zip(results, paths, strict=True):
        say(f"Wrote {path}: {_summary(args, result)}")
    for result, path in zip(results, paths, strict=True):
        if args.plot:
            picture = io.BytesIO()
            result.plot().savefig(picture, format="png", dpi=110)
            say(f"Wrote {write_beside(path, '.png', picture.getvalue())}")
        if args.audio:
            sound = result.audio_chunks(args.soundfont)
            say(f"Wrote {write_beside(path, '.wav', sound)}")


def _sampling(args: Namespace) -> dict[str, float]:
    """The sampling options that the user gave, as flags or as settings."""
    given = {name: getattr(args, name) for name in _SAMPLING if getattr(args, name) is not None}
    if args.overrides:
        from music_transformer.cli.settings import values

        for key, value in values(args.overrides).items():
            name = key.removeprefix("sampling.")
            require(given.get(name, value) == value, f"{name} is given twice, with two values")
            given[name] = value
    Sampling.from_dict(given)
    return given


def _task(args: Namespace) -> Callable[..., list[Composition]]:
    """The user's file is read first, so that a bad one is refused before any model is loaded."""
    directions = Directions(
        **{field.name: getattr(args, field.name) for field in fields(Directions)}
    )
    options = {name: getattr(directions, name) for name in directions.asked()}
    instruments = () if args.instruments is None else args.instruments.split(",")
    added = () if args.add is None else args.add.split(",")

    def load(piece: Piece | None) -> Composer:
        name = args.checkpoint
        if name in (None, AUTO):
            others = (
                name
                for name in ("instruments", "add", "bars", "infill_bars")
                if getattr(args, name)
            )
            name = model_for(piece, [*directions.asked(), *others])
        return Composer.load(name, args.device, args.engine)

    if args.melody:
        tune = Tune.open(args.melody, args.track)
        accompany = load(tune.song).accompaniments
        return partial(accompany, tune, args.variations, instruments=instruments, **options)
    if _rewrites(args):
        if args.infill:
            start, stop = args.infill
            gap = Gap.open(args.primer, start, stop, args.track)
            gap = gap.only(()) if added and args.track is None else gap
        else:
            gap = gap_of_bars(args.primer, args.infill_bars, args.track, bool(added), directions)
        composer = load(gap.piece).for_given()
        if not (composer.config.tokenizer.given or composer.writer.arranges or added):
            say(f"The model {composer.name} cannot see past the span: it goes on from its start")
        return partial(composer.rewrite, gap, args.variations, add=added, **options)
    primer = None
    if args.primer is not None:
        primer = open_primer(args.primer, args.primer_seconds, args.primer_bars, directions)
    go_on = load(primer.piece if primer else None).variations
    options |= {"bars": args.bars, "instruments": instruments}
    return partial(go_on, primer, args.variations, args.seconds, **options)


def _rewrites(args: Namespace) -> bool:
    """Whether the job works inside the song, and does not go on after it."""
    return any(value is not None for value in (args.infill, args.infill_bars, args.add))


def _summary(args: Namespace, result: Composition) -> str:
    if args.melody:
        return "the melody, with an accompaniment on " + (
            "new tracks" if args.instruments else "a new track"
        )
    if not _rewrites(args):
        bars = "1 bar" if args.bars == 1 else f"{args.bars} bars"
        length = bars if args.bars else f"{args.seconds or DEFAULT_SECONDS:g} s"
        if result.loop is not None:
            return f"a loop of {result.loop:.1f} s, with new music from {result.join:.1f} s"
        return f"{length} of new music from {result.join:.1f} s"
    done = [] if args.add is not None and args.track is None else ["rewritten"]
    done += [] if args.add is None else [f"with {args.add} added"]
    span = ""
    if args.infill:
        span = " from {:g} s to {:g} s".format(*args.infill)
    elif args.infill_bars:
        span = " in bars {}-{}".format(*args.infill_bars)
    return " and ".join(done) + span


def _check(args: Namespace) -> None:
    def given(*names: str) -> list[str]:
        values = {name: getattr(args, name) for name in names}
        chosen = (
            name for name, value in values.items() if value is not None and value is not False
        )
        return ["--" + name.replace("_", "-") for name in chosen]

    inside = given("infill", "infill_bars", "add")
    require(not (args.melody and (args.primer or inside)), "--melody goes without a primer")
    require(not (args.infill and args.infill_bars), "give --infill or --infill-bars, not both")
    for flag in inside:
        require(args.primer, f"{flag} needs --primer, the song to work on")
    for flag in given("primer_seconds", "primer_bars"):
        require(args.primer or args.melody, f"there is no primer to cut: {flag} needs --primer")
    needs = "--track chooses the melody of --melody, or the parts for --infill-bars or --infill"
    require(args.track is None or args.melody or inside, needs)
    for task in given("melody") + inside:
        for flag in given(*_ONLY_TO_CONTINUE):
            require(False, f"{flag} is for continuing, and not for {task}")
    require(args.instruments is None or not inside, "to add instruments to a song, use --add")
    if args.audio:
        require_renderer()
    if args.soundfont:
        require(args.audio, "--soundfont needs --audio")
        read_soundfont(args.soundfont)


def _outputs(args: Namespace) -> Outputs:
    """A path that will not do is refused before anything is composed."""
    source = args.melody or args.primer
    if args.out is None:
        task = "accompanied" if args.melody else "rewritten" if _rewrites(args) else "continued"
        task = task if args.add is None else "arranged"
        return Outputs.numbered(f"{source.stem}-{task}" if source else "composition")
    outputs = Outputs.named(args.out)
    out = outputs.path
    is_source = source is not None and source.exists() and out.exists() and out.samefile(source)
    role = "melody" if args.melody else "primer"
    require(not is_source, f"{args.out} is the {role}: choose another name for --out")
    is_stream = out.exists() and not out.is_file()
    several_files = args.variations > 1 or args.plot or args.audio
    require(not (is_stream and several_files), f"{out} is not a file, so none can go beside it")
    return outputs
