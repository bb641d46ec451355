"""The evaluate command."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli.main import say
from music_transformer.config import require
from music_transformer.datasets.corpus import open_corpus


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", default="piano", metavar="NAME|DIR", help="a model or a run (%(default)s)")
    add("--data", type=Path, metavar="PATH", help="MIDI files, or your copy of a named data set")
    add("--json", action="store_true", help="print one JSON object")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto")
    add("--precision", choices=("auto", "fp32", "bf16", "fp16"), default="fp32")
    add("overrides", nargs="*", metavar="data=NAME", help="score this set's validation split")


def main(args: Namespace) -> None:
    from music_transformer.cli.settings import read_config

    for override in args.overrides:
        require(override.startswith("data"), f"{override}: only data settings apply to evaluate")
    checkpoint = Checkpoint.load(args.checkpoint)
    config = replace(checkpoint.config, data=read_config(args.overrides).data)
    corpus = open_corpus(config.data, config.tokenizer, args.data)
    everything = config.data.name == "folder" and not corpus.has_splits
    pieces = range(len(corpus)) if everything else corpus.split(config.data.validation_share)[1]
    require(pieces, "the data has no validation pieces")

    from music_transformer.evaluation.loss import excerpt, mean_loss
    from music_transformer.hardware import autocast, choose_device, choose_precision
    from music_transformer.tokens import make_tokenizer

    device, tokenizer = choose_device(args.device), make_tokenizer(config.tokenizer)
    bar = tqdm(pieces, "Scoring", leave=False, unit="piece", disable=None)
    walks = (excerpt(config, tokenizer.encode_prepared(corpus[i])) for i in bar)
    with autocast(device, choose_precision(args.precision, device)):
        nll, tokens = mean_loss(checkpoint.build().to(device), walks)
    if args.json:
        result = {"nll": nll, "tokens": tokens, "pieces": len(pieces), "skipped": corpus.skipped}
        print(json.dumps(result))
        return
    for line in corpus.skipped:
        say(f"Skipped {line}")
    say(f"{nll:.4f} nats a token, over {tokens:,} tokens of {len(pieces)} whole pieces")
