# @package _global_
# The bundled band. Long rows are cheaper to prepare.
defaults: [band, _self_]
model: {layers: 6, width: 320, heads: 5, feed_forward: 1280}
training: {batch_size: 24, segment: 1024, accumulate: 1, muon_rate: 0.007, adam_rate: 0.004, decay_share: 0.8}
