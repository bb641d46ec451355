# AdamW alone, at a rate that suits the plainly initialised presets.
optimizer: adamw
adam_rate: 0.001
warmup_share: 0.05
