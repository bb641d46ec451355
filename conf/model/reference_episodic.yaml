# @package _global_
# The block of MarcoMeter/episodic-transformer-memory-ppo, at the default sizes of its train.py:
# a memory of 32 steps, and no positions.
model:
  attention: absolute
  layers: 3
  width: 384
  heads: 4
  window: 33
  score_scale: width
  activation: single_relu
  positions: none
  initialisation: plain
  note_state: false
training: {memory: true, segment: 128, batch_size: 16}
