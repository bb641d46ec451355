# @package _global_
# The bundled band.
defaults:
  - override /tokenizer: remi
model: {layers: 4, width: 128, feed_forward: 512, window: 256}
tokenizer: {echo: true}
data: {transpose: 6, stretch: 0.15}
training: {segment: 512, batch_size: 4, accumulate: 2, weight_decay: 0.15}
