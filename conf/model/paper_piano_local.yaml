# @package _global_
# Table 3: relative attention within a block of 512 and the one before.
defaults: [paper_piano_baseline, _self_]
model: {attention: relative, local_block: 512, window: 1024}
