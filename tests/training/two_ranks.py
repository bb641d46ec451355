"""Run by torchrun: each rank saves its gradients after two accumulated batches of its own."""

import sys
from itertools import islice
from pathlib import Path

import torch
from making import shaken, small_config
from safetensors.torch import save_file

from music_transformer.datasets.packing import open_corpus
from music_transformer.training.loader import load_batches
from music_transformer.training.ranks import join_ranks
from music_transformer.training.schemes import new_batches
from music_transformer.training.trainer import Trainer

songs, grooves, out = map(Path, sys.argv[1:])
cases = {
    songs: small_config(training={"memory": True}),
    grooves: small_config("cells", training={"segment": 2}, window=2),
}
cpu = torch.device("cpu")
with join_ranks(cpu) as ranks:
    for folder, config in cases.items():
        corpus = open_corpus(config.data, config.tokenizer, folder)
        batches = new_batches(config, corpus, range(len(corpus)), (0, ranks.rank))
        trainer = Trainer(config, cpu, ranks)
        torch.manual_seed(0)
        shaken(trainer.model)
        trainer.gradients(list(islice(load_batches(batches, cpu), 2)))
        gradients = {name: p.grad.clone() for name, p in trainer.model.named_parameters()}
        save_file(gradients, out / f"{config.tokenizer.name}-{ranks.rank}")
