"""Compile the fused kernels for A100 and H100, with no GPU, and print their shared memory."""

from argparse import ArgumentParser

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from music_transformer.nn.kernels import triton_kernels as kernels
from music_transformer.nn.kernels.fused import tile_size

_POINTERS = {
    "Bias": "*fp32",
    "LogSum": "*fp32",
    "Delta": "*fp32",
    "Bands": "*fp32",
    "Back": "*i32",
}


def main(size: int, precision: str) -> None:
    dtype = torch.float32 if precision == "fp32" else torch.bfloat16
    constants = {"TILE": tile_size(size, dtype), "SIZE": size, "PADDED": size}
    for capability in (80, 90):
        for name in ("forward", "queries_backward", "keys_backward", "table_backward"):
            kernel = getattr(kernels, name)
            types = {
                a: "i32" if a.islower() else _POINTERS.get(a, "*" + precision)
                for a in kernel.arg_names
            }
            pointers = [i for i, a in enumerate(types) if not a.islower() and a not in constants]
            aligned = {(i,): [["tt.divisibility", 16]] for i in pointers}  # as torch's tensors are
            types |= dict.fromkeys(constants, "constexpr")
            source = ASTSource(kernel, types, constants, aligned)
            compiled = triton.compile(source, GPUTarget("cuda", capability, 32), kernels.LAUNCH)
            print(f"sm_{capability} {name} {compiled.metadata.shared} bytes of shared memory")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, choices=(16, 32, 64, 128), default=64, help="of a head")
    parser.add_argument("--precision", choices=("bf16", "fp16", "fp32"), default="bf16")
    main(**vars(parser.parse_args()))
