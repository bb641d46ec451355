# @package _global_
# Table 2: relative attention.
defaults: [paper_jsb_baseline, _self_]
model: {attention: relative, width: 512, feed_forward: 512, max_distance: 256}
