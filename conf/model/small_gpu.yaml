# @package _global_
# A larger piano than the bundled one. Long rows are cheaper to prepare.
defaults: [small, _self_]
model: {layers: 6, window: 1024, dropout: 0.05}
training: {batch_size: 12, segment: 2048, muon_rate: 0.007, adam_rate: 0.004, decay_share: 0.8}
