"""Defaults that depend on the data, and on the model that a run starts from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from music_transformer.config import Config, TrainingConfig
from music_transformer.datasets.corpus import Corpus, digest_of
from music_transformer.datasets.packing import entry_key
from music_transformer.datasets.sources import Entry
from music_transformer.errors import MusicTransformerError
from music_transformer.storage import cache_folder, write_atomically
from music_transformer.tokens import BandTokenizer

MIN_BAND_SHARE = 1 / 3  # of a folder's pieces, from which it gets a tokenizer for bands
_SAMPLED_PIECES = 40
_MAX_BPE_PIECES = 2000
_TINY_DATA_NOTES = 50_000
_SMALL_DATA_NOTES = 1_000_000
_FINE_TUNING_TOKENS = 4096  # in a step


def band_share(entries: Sequence[Entry]) -> float:
    """Of a sample of the pieces, the share with drums or several instruments."""
    stride = max(len(entries) // _SAMPLED_PIECES, 1) | 1  # odd, as macOS adds a file for each
    sample = entries[::stride]
    cached = cache_folder("shares") / digest_of([entry_key(entry) for entry in sample])
    with suppress(OSError, ValueError):
        return float(cached.read_bytes())
    is_band = []
    for entry in sample:
        with suppress(MusicTransformerError):
            is_band.append(entry.read().is_band)
    share = sum(is_band) / max(len(is_band), 1)
    write_atomically(cached, str(share).encode())
    return share


def with_merges(config: Config, corpus: Corpus) -> Config:
    """With BPE learnt from the training pieces, if it is wanted and not learnt yet."""
    if not config.tokenizer.bpe or config.tokenizer.merges:
        return config
    from music_transformer.tokens.miditok.bpe import learn_merges

    unmerged = BandTokenizer(config.tokenizer.name)
    pieces, _ = corpus.split(config.data.validation_share)
    stride = len(pieces) // _MAX_BPE_PIECES + 1
    sample = (unmerged.unpack(corpus[i]) for i in pieces[::stride])
    merges = learn_merges(unmerged.events, sample, config.tokenizer.bpe)
    return replace(config, tokenizer=replace(config.tokenizer, merges=merges))


def fine_tuning_defaults(start: Config) -> Config:
    """For training on from a model: its own shape and tokens, and lower learning rates."""
    training = TrainingConfig(
        segment=start.training.segment,
        memory=start.training.memory,
        random_positions=start.training.random_positions,
        batch_size=max(_FINE_TUNING_TOKENS // start.training.segment, 1),
        muon_rate=0.004,
        adam_rate=0.003,
    )
    return Config(replace(start.model, dropout=0.0), start.tokenizer, training=training)


def regularised(config: Config, notes: int) -> Config:
    """The fewer notes there are, the more is done to keep a model from overfitting them."""
    if notes >= _SMALL_DATA_NOTES:
        return config
    if notes >= _TINY_DATA_NOTES:
        return replace(config, data=replace(config.data, transpose=5))
    return replace(
        config,
        model=replace(config.model, dropout=0.1),
        data=replace(config.data, transpose=6, stretch=0.15),
        training=replace(config.training, average=0.1, calibrate=True),
    )
