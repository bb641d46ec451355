# @package _global_
# A stack of maximmashkov1/relative-global-attention's layers, with their defaults.
model:
  width: 256
  heads: 4
  window: 2048
  activation: relu
  initialisation: plain
  position_scale: 1.0
  note_state: false
training: {segment: 2048, batch_size: 2}
