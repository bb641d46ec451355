# @package _global_
# For half an hour or more on a CPU: the defaults of ModelConfig.
model: {}
