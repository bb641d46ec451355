# @package _global_
# Table 2: the Transformer with absolute positions alone. The window holds any whole chorale.
defaults:
  - paper_piano_baseline
  - _self_
  - override /tokenizer: chorale
model: {layers: 5, width: 256, feed_forward: 1024, window: 2560}
training: {segment: 2560}
