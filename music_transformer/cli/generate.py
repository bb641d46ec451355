"""The generate command."""

import io
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from tqdm import tqdm

from music_transformer.cli.main import say
from music_transformer.cli.outputs import Outputs, write_beside
from music_transformer.composer import DEFAULT_SECONDS, ENGINES, Composer, model_for
from music_transformer.composition import Composition
from music_transformer.config import Sampling, require
from music_transformer.midi.gap import Gap
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune
from music_transformer.render.audio import read_soundfont, require_renderer, wav_chunks

_SAMPLING = {
    "temperature": "below 1 is safer and above 1 wilder; 0 always takes the likeliest token",
    "top_k": "draw from this many likeliest tokens; 0 is all",
    "top_p": "draw from the likeliest tokens that together have this probability",
    "min_p": "drop tokens less than this share as likely as the likeliest",
    "anchor": "how strongly piano music keeps to its key, register and pace; 0 is not at all",
}
_ONLY_TO_CONTINUE = ("seconds", "bars", "primer_seconds", "instruments")


def _span(text: str) -> tuple[float, float]:
    try:
        start, stop = map(float, text.split(":"))
    except ValueError:
        raise ArgumentTypeError(f"{text} is not a span of seconds, such as 20:28") from None
    return start, stop


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--primer", type=Path, metavar="FILE", help="the MIDI or MusicXML file to continue")
    add("--primer-seconds", type=float, metavar="S", help="use only this much of the primer")
    add("--seconds", type=float, metavar="S", help=f"of new music ({DEFAULT_SECONDS})")
    add("--bars", type=int, metavar="N", help="of new music, in place of --seconds")
    add("--instruments", metavar="A,B", help='General MIDI names, such as "flute,cello,drums"')
    add("--melody", type=Path, metavar="FILE", help="a tune to accompany")
    add("--track", metavar="NAME|N", help="the melody's track, in a file of several")
    add("--infill", type=_span, metavar="A:B", help="rewrite these seconds of the primer")
    add("--checkpoint", metavar="NAME|DIR", help="a model or a run (the bundled one that suits)")
    add("--seed", type=int, metavar="N", help="repeat an earlier result")
    add("--variations", type=int, default=1, metavar="N", help="write several alternatives")
    add("--out", metavar="FILE", help="write exactly this file (a new name in outputs/)")
    add("--plot", action="store_true", help="draw a piano roll beside each file")
    add("--audio", action="store_true", help="write a WAV file beside each file")
    add("--soundfont", type=Path, metavar="FILE", help="your own .sf2, for --audio")
    for name, default in asdict(Sampling()).items():
        shown = "by model" if name == "temperature" else default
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
    say(f"Model {results[0].model}, seed {results[0].seed}")
    for result, path in zip(results, paths, strict=True):
        say(f"Wrote {path}: {_summary(args, result)}")
    for result, path in zip(results, paths, strict=True):
        if args.plot:
            picture = io.BytesIO()
            result.plot().savefig(picture, format="png", dpi=110)
            say(f"Wrote {write_beside(path, '.png', picture.getvalue())}")
        if args.audio:
            sound = wav_chunks(result.data, args.soundfont)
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

    def load(default: str) -> Composer:
        return Composer.load(args.checkpoint or default, args.device, args.engine)

    if args.melody:
        tune = Tune.open(args.melody, args.track)
        return partial(load("partner").accompaniments, tune, args.variations)
    if args.infill:
        gap = Gap.open(args.primer, *args.infill)
        composer = load(model_for(gap.piece)).for_given()
        if not composer.config.tokenizer.given:
            say(f"The model {composer.name} cannot see past the span: it goes on from its start")
        return partial(composer.infills, gap, gap.start, gap.stop, args.variations)
    primer = None if args.primer is None else Primer.open(args.primer, args.primer_seconds)
    instruments = () if args.instruments is None else args.instruments.split(",")
    composer = load("band" if instruments else model_for(primer.piece if primer else None))
    options = {"primer_seconds": args.primer_seconds, "bars": args.bars, "instruments": instruments}
    return partial(composer.variations, primer, args.variations, args.seconds, **options)


def _summary(args: Namespace, result: Composition) -> str:
    if args.melody:
        return "the melody, with an accompaniment on a new track"
    if args.infill:
        return "rewritten from {:g} s to {:g} s".format(*args.infill)
    if args.bars:
        length = "1 bar" if args.bars == 1 else f"{args.bars} bars"
    else:
        length = f"{args.seconds or DEFAULT_SECONDS:g} s"
    return f"{length} of new music from {result.join:.1f} s"


def _check(args: Namespace) -> None:
    require(not (args.melody and (args.primer or args.infill)), "--melody goes without a primer")
    require(args.primer or not args.infill, "--infill needs --primer, the song to rewrite")
    require(args.melody or args.track is None, "--track chooses the track of --melody")
    for name in _ONLY_TO_CONTINUE if args.melody or args.infill else ():
        flag, task = name.replace("_", "-"), "--melody" if args.melody else "--infill"
        require(getattr(args, name) is None, f"--{flag} is for continuing, and not for {task}")
    if args.audio:
        require_renderer()
    if args.soundfont:
        require(args.audio, "--soundfont needs --audio")
        read_soundfont(args.soundfont)


def _outputs(args: Namespace) -> Outputs:
    """A path that will not do is refused before anything is composed."""
    source = args.melody or args.primer
    if args.out is None:
        task = "accompanied" if args.melody else "rewritten" if args.infill else "continued"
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
