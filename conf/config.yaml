# Every setting and its default are in music_transformer/config.py, and in docs/configuration.md.
# Here they are all unset, so that defaults which suit the data can fill them in later.
# The model comes last, because a preset also sets the tokenizer and the segment that it needs.
defaults:
  - every_setting
  - tokenizer: null
  - data: null
  - training: default
  - model: tiny
  - _self_
