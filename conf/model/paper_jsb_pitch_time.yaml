# @package _global_
# Table 2: with relative pitch and time in the first layer as well.
defaults: [paper_jsb_labels, _self_]
model: {relative_pitch_time: true}
