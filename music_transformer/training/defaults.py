"""Defaults that depend on the data, and on the model that a run starts from."""

from collections.abc import Sequence
from dataclasses import replace

from music_transformer.config import Config, TokenizerConfig, TrainingConfig
from music_transformer.datasets.corpus import Corpus
from music_transformer.datasets.sources import Entry
from music_transformer.datasets.survey import band_share, free_share
from music_transformer.tokens import BandTokenizer

MAX_FREE_SHARE = 0.2  # of a folder's pieces, that cells may leave out for having no bars
_MIN_BAND_SHARE = 1 / 3  # of a folder's pieces, from which it gets a tokenizer for bands
_MAX_BPE_PIECES = 2000
_TINY_DATA_NOTES = 50_000
_SMALL_DATA_NOTES = 1_000_000
_FINE_TUNING_TOKENS = 4096  # in a step


def suggested_tokenizer(config: Config, entries: Sequence[Entry]) -> TokenizerConfig:
    """For a fresh model: cells for band music, or REMI where cells cannot serve."""
    tokenizer, model, source = config.tokenizer, config.model, config.data.name
    if tokenizer.for_bands or tokenizer.given:  # the user has chosen
        return tokenizer
    is_folder = source == "folder"
    if not (source == "lakh" or (is_folder and band_share(entries) >= _MIN_BAND_SHARE)):
        return tokenizer
    needs_a_stream = config.training.memory or model.local_block or not model.note_state
    if needs_a_stream or (is_folder and free_share(entries) > MAX_FREE_SHARE):
        return TokenizerConfig("remi")
    return TokenizerConfig("cells")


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
    # At the other models' rates, `band` forgets as much as it gains.
    share = 0.25 if start.tokenizer.has_cells else 1
    training = TrainingConfig(
        segment=start.training.segment,
        memory=start.training.memory,
        random_positions=start.training.random_positions,
        batch_size=max(_FINE_TUNING_TOKENS // start.training.segment, 1),
        muon_rate=0.004 * share,
        adam_rate=0.003 * share,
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
