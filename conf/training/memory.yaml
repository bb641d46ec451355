# Transformer-XL: lanes walk through whole pieces, so the window may be longer than the segment.
memory: true
