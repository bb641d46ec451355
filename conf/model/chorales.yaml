# @package _global_
# The bundled chorales. The data is small, so most of this is against learning it by heart.
defaults:
  - override /tokenizer: chorale
model: {layers: 4, width: 128, feed_forward: 256, window: 128, dropout: 0.35, positions: none}
tokenizer: {echo: true}
data: {transpose: 2}
training: {segment: 256, batch_size: 16, weight_decay: 0.5, average: 0.1, calibrate: true}
