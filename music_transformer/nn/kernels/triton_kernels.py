"""The Triton kernels behind `fused_attention`. Axis 0 of each grid is batch times heads.

Capitals are pointers to tensors: `Back` is each query's lookback, and `DX` the gradient of `X`.
`m` counts tiles of queries and `n` tiles of keys; `m - n` is a diagonal, `lowest` to `highest`.
Triton reads annotations as its own types, so only its compile-time constants have any.
"""

# mypy: ignore-errors
# fmt: off

import triton
import triton.language as tl

LAUNCH = {"num_warps": 8, "num_stages": 2}


@triton.jit
def _places(matrix, first, length, ROWS: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    """Offsets and mask of ROWS rows from `first`, in one of many (length, SIZE) matrices."""
    row, column = first + tl.arange(0, ROWS)[:, None], tl.arange(0, PADDED)[None, :]
    inside = (row >= 0) & (row < length) & (column < SIZE)
    return (matrix.to(tl.int64) * length + row) * SIZE + column, inside


@triton.jit
def _load(base, first, length, TILE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    offsets, inside = _places(tl.program_id(0), first, length, TILE, SIZE, PADDED)
    return tl.load(base + offsets, inside, 0.0)


@triton.jit
def _store(base, tile, first, length, TILE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    offsets, inside = _places(tl.program_id(0), first, length, TILE, SIZE, PADDED)
    tl.store(base + offsets, tile.to(base.dtype.element_ty), inside)


@triton.jit
def _load_values(base, vector, first, length, COUNT: tl.constexpr):
    index = first + tl.arange(0, COUNT)
    return tl.load(base + vector.to(tl.int64) * length + index, (index >= 0) & (index < length), 0)


@triton.jit
def _dot(a, b):
    return tl.dot(a.to(b.dtype), b, input_precision="ieee")


@triton.jit
def _band(E, Bias, diagonal, heads, queries, keys, behind, ahead,
          TILE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    """The table's rows for the distances that a diagonal's tiles span, farthest first."""
    head, rows = tl.program_id(0) % heads, behind + ahead + 1
    first = behind - (keys - queries) - (diagonal + 1) * TILE + 1
    offsets, inside = _places(head, first, rows, 2 * TILE, SIZE, PADDED)
    return tl.load(E + offsets, inside, 0.0), _load_values(Bias, head, first, rows, 2 * TILE)


@triton.jit
def _scores(q, k, band, bias, Back, m, n, heads, queries, keys, ahead, TILE: tl.constexpr):
    """Of query tile `m` against key tile `n`; minus infinity outside the window."""
    i, j = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    by_distance = _dot(q, tl.trans(band)) + bias[None, :]
    scores = _dot(q, tl.trans(k)) + tl.gather(by_distance, j - i + TILE - 1, 1)
    limit = _load_values(Back, tl.program_id(0) // heads, m * TILE, queries, TILE)
    query, key = m * TILE + i, n * TILE + j
    distance = keys - queries + query - key
    seen = (distance <= limit[:, None]) & (distance >= -ahead) & (query < queries) & (key < keys)
    return tl.where(seen, scores, float("-inf"))


@triton.jit
def _gradient(scores, v, d_out, LogSum, Delta, m, queries, TILE: tl.constexpr):
    """A tile's weights, and the gradient of its scores."""
    log_sum = _load_values(LogSum, tl.program_id(0), m * TILE, queries, TILE)
    delta = _load_values(Delta, tl.program_id(0), m * TILE, queries, TILE)
    weights = tl.exp(scores - log_sum[:, None])
    return weights, weights * (_dot(d_out, tl.trans(v)) - delta[:, None])


@triton.jit
def _unskewed(by_key, TILE: tl.constexpr):
    key = tl.arange(0, 2 * TILE)[None, :] + tl.arange(0, TILE)[:, None] - (TILE - 1)
    inside = (key >= 0) & (key < TILE)
    return tl.where(inside, tl.gather(by_key, tl.where(inside, key, 0), 1), 0.0)


@triton.jit
def forward(Q, K, V, E, Bias, Back, Out, LogSum,
            heads, queries, keys, behind, ahead, lowest, highest,
            TILE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    m = tl.program_id(1)
    q = _load(Q, m * TILE, queries, TILE, SIZE, PADDED)
    peak = tl.full([TILE], -1e30, tl.float32)  # finite, for a query whose first tile is all hidden
    total, out = tl.zeros([TILE], tl.float32), tl.zeros([TILE, PADDED], tl.float32)
    for n in range(tl.maximum(m - highest, 0), tl.minimum(m - lowest + 1, tl.cdiv(keys, TILE))):
        band, bias = _band(E, Bias, m - n, heads, queries, keys, behind, ahead, TILE, SIZE, PADDED)
        k = _load(K, n * TILE, keys, TILE, SIZE, PADDED)
        scores = _scores(q, k, band, bias, Back, m, n, heads, queries, keys, ahead, TILE)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        out = out * shrink[:, None] + _dot(weights, _load(V, n * TILE, keys, TILE, SIZE, PADDED))
        total, peak = total * shrink + tl.sum(weights, 1), higher
    total = tl.where(total > 0, total, 1.0)
    _store(Out, out / total[:, None], m * TILE, queries, TILE, SIZE, PADDED)
    query = m * TILE + tl.arange(0, TILE)
    tl.store(LogSum + tl.program_id(0) * queries + query, peak + tl.log(total), query < queries)


@triton.jit
def queries_backward(Q, K, V, E, Bias, Back, DOut, LogSum, Delta, DQ,
                     heads, queries, keys, behind, ahead, lowest, highest,
                     TILE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    m = tl.program_id(1)
    q = _load(Q, m * TILE, queries, TILE, SIZE, PADDED)
    d_out = _load(DOut, m * TILE, queries, TILE, SIZE, PADDED)
    d_q = tl.zeros([TILE, PADDED], tl.float32)
    for n in range(tl.maximum(m - highest, 0), tl.minimum(m - lowest + 1, tl.cdiv(keys, TILE))):
        band, bias = _band(E, Bias, m - n, heads, queries, keys, behind, ahead, TILE, SIZE, PADDED)
        k = _load(K, n * TILE, keys, TILE, SIZE, PADDED)
        v = _load(V, n * TILE, keys, TILE, SIZE, PADDED)
        scores = _scores(q, k, band, bias, Back, m, n, heads, queries, keys, ahead, TILE)
        _, d_scores = _gradient(scores, v, d_out, LogSum, Delta, m, queries, TILE)
        d_q += _dot(d_scores, k) + _dot(_unskewed(d_scores, TILE), band)
    _store(DQ, d_q, m * TILE, queries, TILE, SIZE, PADDED)


@triton.jit
def keys_backward(Q, K, V, E, Bias, Back, DOut, LogSum, Delta, DK, DV,
                  heads, queries, keys, behind, ahead, lowest, highest,
                  TILE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    n = tl.program_id(1)
    k = _load(K, n * TILE, keys, TILE, SIZE, PADDED)
    v = _load(V, n * TILE, keys, TILE, SIZE, PADDED)
    d_k, d_v = tl.zeros([TILE, PADDED], tl.float32), tl.zeros([TILE, PADDED], tl.float32)
    for m in range(tl.maximum(n + lowest, 0), tl.minimum(n + highest + 1, tl.cdiv(queries, TILE))):
        band, bias = _band(E, Bias, m - n, heads, queries, keys, behind, ahead, TILE, SIZE, PADDED)
        q = _load(Q, m * TILE, queries, TILE, SIZE, PADDED)
        d_out = _load(DOut, m * TILE, queries, TILE, SIZE, PADDED)
        scores = _scores(q, k, band, bias, Back, m, n, heads, queries, keys, ahead, TILE)
        weights, d_scores = _gradient(scores, v, d_out, LogSum, Delta, m, queries, TILE)
        d_v += _dot(tl.trans(weights), d_out)
        d_k += _dot(tl.trans(d_scores), q)
    _store(DK, d_k, n * TILE, keys, TILE, SIZE, PADDED)
    _store(DV, d_v, n * TILE, keys, TILE, SIZE, PADDED)


@triton.jit
def table_backward(Q, K, V, E, Bias, Back, DOut, LogSum, Delta, Bands,
                   heads, queries, keys, behind, ahead, lowest, highest,
                   TILE: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr):
    """One band's gradient, with that of its bias as a last column."""
    diagonal = highest - tl.program_id(1)
    band, bias = _band(E, Bias, diagonal, heads, queries, keys, behind, ahead, TILE, SIZE, PADDED)
    d_band, d_bias = tl.zeros([2 * TILE, PADDED], tl.float32), tl.zeros([2 * TILE], tl.float32)
    stop = tl.minimum(tl.cdiv(queries, TILE), tl.cdiv(keys, TILE) + diagonal)
    for m in range(tl.maximum(diagonal, 0), stop):
        n = m - diagonal
        q = _load(Q, m * TILE, queries, TILE, SIZE, PADDED)
        k = _load(K, n * TILE, keys, TILE, SIZE, PADDED)
        v = _load(V, n * TILE, keys, TILE, SIZE, PADDED)
        d_out = _load(DOut, m * TILE, queries, TILE, SIZE, PADDED)
        scores = _scores(q, k, band, bias, Back, m, n, heads, queries, keys, ahead, TILE)
        _, d_scores = _gradient(scores, v, d_out, LogSum, Delta, m, queries, TILE)
        d_by_distance = _unskewed(d_scores, TILE)
        d_band += _dot(tl.trans(d_by_distance), q)
        d_bias += tl.sum(d_by_distance, 0)
    index = tl.program_id(0).to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    row = Bands + (index * 2 * TILE + tl.arange(0, 2 * TILE)) * (SIZE + 1)
    column = tl.arange(0, PADDED)[None, :]
    tl.store(row[:, None] + column, d_band, column < SIZE)
    tl.store(row + SIZE, d_bias)
