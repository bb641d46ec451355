"""Defaults that depend on the data, and on the model that a run starts from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from music_transformer.config import Config, TrainingConfig
from music_transformer.datasets.corpus import Corpus, digest_of
from music_transformer.datasets.sources import Entry
from music_transformer.errors import MusicTransformerError
from music_transformer.storage import cache_folder, write_atomically
from music_transformer.tokens import BandTokenizer

BANDS_FROM = 1 / 3  # of a folder's pieces
_SAMPLED, _PIANOS, _MERGED_FROM = 40, 8, 2000
_FEW_NOTES, _SOME_NOTES = 50_000, 1_000_000


def band_share(entries: Sequence[Entry]) -> float:
    """Of a sample of the pieces, those with drums or any instrument but a keyboard."""
    sample = entries[:: max(len(entries) // _SAMPLED, 1) | 1]  # odd: macOS adds a file for each
    known = cache_folder("shares") / digest_of([(entry.name, entry.stamp) for entry in sample])
    if not known.exists():  # MusicXML is slow to read
        found = []
        for entry in sample:
            with suppress(MusicTransformerError):
                piece = entry.read()
                found.append(bool(piece.is_drum.any() or (piece.program >= _PIANOS).any()))
        write_atomically(known, str(sum(found) / max(len(found), 1)).encode())
    return float(known.read_bytes())


def with_merges(config: Config, corpus: Corpus) -> Config:
    """With BPE learnt from the training pieces, if it is wanted and not learnt yet."""
    if not config.tokenizer.bpe or config.tokenizer.merges:
        return config
    from music_transformer.tokens.bpe import learn_merges

    single, pieces = (
        BandTokenizer(config.tokenizer.name),
        corpus.split(config.data.validation_share)[0],
    )
    sample = (single.unpack(corpus[i]) for i in pieces[:: len(pieces) // _MERGED_FROM + 1])
    merges = learn_merges(single.events, sample, config.tokenizer.bpe)
    return replace(config, tokenizer=replace(config.tokenizer, merges=merges))


def following(start: Config) -> Config:
    """For training on from a model: its own shape and tokens, and gentler steps."""
    kept = {
        name: getattr(start.training, name) for name in ("segment", "memory", "random_positions")
    }
    batch_size = max(4096 // start.training.segment, 1)
    training = TrainingConfig(**kept, batch_size=batch_size, muon_rate=0.004, adam_rate=0.003)
    return Config(replace(start.model, dropout=0.0), start.tokenizer, training=training)


def fitted(config: Config, notes: int) -> Config:
    """The less data there is, the more is done to keep a model from learning it by heart."""
    if notes >= _SOME_NOTES:
        return config
    config = replace(config, data=replace(config.data, transpose=5))
    if notes >= _FEW_NOTES:
        return config
    return replace(
        config,
        model=replace(config.model, dropout=0.1),
        data=replace(config.data, transpose=6, stretch=0.15),
        training=replace(config.training, average=0.1, calibrate=True),
    )
