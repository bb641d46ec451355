"""Fast ways to compute what `RelativeGlobalAttention.scores` defines. The tests hold them to it.

`blocked` runs on any device, and is cut up by `tiles` and `skew`. `fused` launches the Triton
kernels of `triton_kernels` on CUDA. Both take the same arguments.
"""
