"""Run by torchrun: each rank saves its gradients after two accumulated batches of its own."""

import sys
from itertools import islice
from pathlib import Path

import torch
from making import shaken, small_config
from safetensors.torch import save_file

from music_transformer.datasets.batches import Batches
from music_transformer.datasets.packing import open_corpus
from music_transformer.training.loader import load_batches
from music_transformer.training.ranks import join_ranks
from music_transformer.training.trainer import Trainer

config, cpu = small_config(training={"memory": True}), torch.device("cpu")
corpus = open_corpus(config.data, config.tokenizer, Path(sys.argv[1]))
with join_ranks(cpu) as ranks:
    trainer = Trainer(config, cpu, ranks)
    torch.manual_seed(0)
    shaken(trainer.model)
    trainer.gradients(
        list(islice(load_batches(Batches(config, corpus, range(5), (0, ranks.rank)), cpu), 2))
    )
    gradients = {name: p.grad.clone() for name, p in trainer.model.named_parameters()}
    save_file(gradients, Path(sys.argv[2], f"{ranks.rank}.safetensors"))
