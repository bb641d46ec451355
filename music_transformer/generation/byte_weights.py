"""Rounding an ONNX graph's matrices to 8 bits.

ONNX Runtime's own quantiser configures the root logger when it is imported, and has one block size.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

_BLOCK = 256  # inputs that share a scale


def round_matrices(graph: onnx.GraphProto) -> None:
    """Turn each MatMul by a constant matrix into a MatMulNBits."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for i, node in enumerate(graph.node):
        matrix = constants.get(node.input[1]) if node.op_type == "MatMul" else None
        if matrix is None or len(matrix.dims) != 2:
            continue
        inputs, outputs = matrix.dims
        block = min(_BLOCK, max(1 << (inputs - 1).bit_length(), 32))
        padded = np.pad(numpy_helper.to_array(matrix).T, ((0, 0), (0, -inputs % block)))
        blocks = padded.reshape(outputs, -1, block)
        scales = np.abs(blocks).max(axis=2, initial=1e-20) / np.float32(127)
        rounded = (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8)
        names = [f"bytes{i}", f"scales{i}"]
        graph.initializer.extend(map(numpy_helper.from_array, (rounded, scales), names))
        sizes = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": 4}
        sources = [node.input[0], *names]
        node.CopyFrom(
            helper.make_node("MatMulNBits", sources, node.output, domain="com.microsoft", **sizes)
        )
    used = {name for node in graph.node for name in node.input}
    for tensor in constants.values():
        if tensor.name not in used:
            graph.initializer.remove(tensor)
