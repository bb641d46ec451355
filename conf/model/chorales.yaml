# @package _global_
# The bundled chorales. The data is small, so nearly all of this is against learning it by heart.
defaults:
  - override /tokenizer: chorale
model: {stacks: 4, layers: 4, width: 96, feed_forward: 192, window: 128, dropout: 0.2, positions: none}
tokenizer: {echo: true}
data: {transpose: 5}
training: {segment: 256, batch_size: 16, accumulate: 2, weight_decay: 0.5, average: 0.1, calibrate: true}
