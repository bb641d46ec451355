# @package _global_
# For a GPU.
model: {layers: 8, width: 512, heads: 8, feed_forward: 2048, window: 2048, dropout: 0.1}
training: {batch_size: 16, segment: 2048}
tokenizer: {echo: true}
