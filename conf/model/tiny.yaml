# @package _global_
# For a few minutes on a laptop.
model: {layers: 3, width: 128, feed_forward: 512, window: 256}
training: {segment: 256}
tokenizer: {echo: true}
