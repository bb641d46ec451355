# @package _global_
# Huang et al. 2018, table 3: the Transformer with absolute positions alone.
model:
  attention: absolute
  layers: 6
  width: 512
  heads: 8
  feed_forward: 2048
  window: 2048
  dropout: 0.1
  activation: relu
  initialisation: plain
  relative_bias: false
  position_scale: 1.0
  note_state: false
training: {segment: 2048, batch_size: 2, random_positions: false}
