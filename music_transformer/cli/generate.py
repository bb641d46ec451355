"""The generate command."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from itertools import count
from pathlib import Path

from tqdm import tqdm

from music_transformer.cli.main import say
from music_transformer.composer import ENGINES, Composer
from music_transformer.config import Sampling, require
from music_transformer.midi.splice import Primer

_SAMPLING = {
    "temperature": "below 1 is safer and above 1 wilder; 0 always takes the likeliest token",
    "top_k": "draw from this many likeliest tokens; 0 is all",
    "top_p": "draw from the likeliest tokens that together have this probability",
    "min_p": "drop tokens less than this share as likely as the likeliest",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--primer", type=Path, metavar="FILE", help="the MIDI file to continue")
    add("--primer-seconds", type=float, metavar="S", help="use only this much of the primer")
    add("--seconds", type=float, default=30, metavar="S", help="of new music (%(default)s)")
    add("--checkpoint", default="piano", metavar="NAME|DIR", help="a model or a run (%(default)s)")
    add("--seed", type=int, metavar="N", help="repeat an earlier result")
    add("--variations", type=int, default=1, metavar="N", help="write several continuations")
    add("--out", type=Path, metavar="FILE", help="write exactly this file (a new name in outputs/)")
    add("--plot", action="store_true", help="draw a piano roll beside each file")
    for name, default in asdict(Sampling()).items():
        flag, text = "--" + name.replace("_", "-"), f"{_SAMPLING[name]} ({default})"
        add(flag, type=type(default), default=default, metavar="X", help=text)
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--engine", choices=ENGINES, default="auto", help="torch is exact, and slower on a CPU")
    add("overrides", nargs="*", metavar="key=value", help="such as sampling.temperature=0.9")


def main(args: Namespace) -> None:
    sampling = {name: getattr(args, name) for name in _SAMPLING}
    if args.overrides:
        from music_transformer.cli.settings import values

        sampling |= {key.removeprefix("sampling."): v for key, v in values(args.overrides).items()}
    Sampling.from_dict(sampling)
    if args.out is not None:
        _check_out(args)
    primer = None if args.primer is None else Primer.open(args.primer, args.primer_seconds)
    composer = Composer.load(args.checkpoint, args.device, args.engine)
    layout = "Composing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None) as bar:
        results = composer.variations(
            primer,
            args.variations,
            args.seconds,
            primer_seconds=args.primer_seconds,
            seed=args.seed,
            progress=lambda share: bar.update(max(share - bar.n, 0)),
            **sampling,
        )
    say(f"Model {args.checkpoint}, seed {results[0].seed}")
    for result, path in zip(results, _paths(args), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        result.write(path)
        say(f"Wrote {path}: {args.seconds:g} s of new music from {result.join:.1f} s")
        if args.plot:
            result.plot().savefig(path.with_suffix(".png"), dpi=110)
            say(f"Wrote {path.with_suffix('.png')}")


def _check_out(args: Namespace) -> None:
    out = args.out
    require(not out.is_dir(), f"{out} is a folder: --out takes a file's name")
    require(not (args.plot and out.suffix == ".png"), "--out names the MIDI file, not the plot")
    is_primer = args.primer and args.primer.exists() and out.exists() and out.samefile(args.primer)
    require(not is_primer, f"{out} is the primer: choose another name for --out")


def _paths(args: Namespace) -> list[Path]:
    """`--out` itself, if given, and then numbered names that nothing has yet."""
    stem = f"{args.primer.stem}-continued" if args.primer else "composition"
    base, paths = args.out or Path("outputs", f"{stem}.mid"), [args.out] if args.out else []
    numbers = count(len(paths) + 1)
    while len(paths) < args.variations:
        path = base.with_stem(f"{base.stem}-{next(numbers)}")
        if not path.exists() and not path.with_suffix(".png").exists():
            paths.append(path)
    return paths
