# @package _global_
# For songs with bars, on a CPU.
defaults:
  - override /tokenizer: cells
model: {layers: 4, window: 256, positions: none}
data: {transpose: 6, stretch: 0.15}
training: {batch_size: 4, accumulate: 3}
