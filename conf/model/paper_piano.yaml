# @package _global_
# Table 3: relative attention.
defaults: [paper_piano_baseline, _self_]
model: {attention: relative, max_distance: 1024}
