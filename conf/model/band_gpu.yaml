# @package _global_
# The bundled band's shape, in batches that keep a card busy.
defaults: [band, _self_]
training: {batch_size: 96, accumulate: 1}
