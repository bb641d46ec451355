"""Compile the fused kernels for A100 and H100, with no GPU, and print their shared memory."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from music_transformer.nn import fused_kernels as kernels
from music_transformer.nn.fused import tile_size

_POINTERS = {
    "Bias": "*fp32",
    "LogSum": "*fp32",
    "Delta": "*fp32",
    "Bands": "*fp32",
    "Depth": "*i32",
}


def main(size: int = 64) -> None:
    constants = {"TILE": tile_size(size, torch.bfloat16), "SIZE": size, "PADDED": size}
    for capability in (80, 90):
        for name in ("forward", "queries_backward", "keys_backward", "table_backward"):
            kernel = getattr(kernels, name)
            types = {
                a: "i32" if a.islower() else _POINTERS.get(a, "*bf16") for a in kernel.arg_names
            }
            pointers = [i for i, a in enumerate(types) if not a.islower() and a not in constants]
            aligned = {(i,): [["tt.divisibility", 16]] for i in pointers}  # as torch's tensors are
            types |= dict.fromkeys(constants, "constexpr")
            source = ASTSource(kernel, types, constants, aligned)
            compiled = triton.compile(source, GPUTarget("cuda", capability, 32), kernels.LAUNCH)
            print(f"sm_{capability} {name} {compiled.metadata.shared} bytes of shared memory")


if __name__ == "__main__":
    main()
