# @package _global_
# The bundled piano's shape, in batches that keep a card busy. Long rows are cheaper to prepare.
defaults: [small, _self_]
training: {batch_size: 24, segment: 2048}
