# @package _global_
# The bundled chorales model.
defaults:
  - override /tokenizer: chorale
model: {layers: 4, width: 128, feed_forward: 512, window: 256, dropout: 0.1}
tokenizer: {echo: true}
data: {transpose: 6}
training: {segment: 512, batch_size: 4, average: 0.1}
