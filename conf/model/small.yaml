# @package _global_
# For half an hour or more on a CPU. The bundled piano has this shape.
model: {layers: 4}
tokenizer: {echo: true}
