# @package _global_
# Table 2: with concatenated positions and voice labels.
defaults: [paper_jsb, _self_]
model: {concatenate_positions: true, voice_labels: true}
