// A group of SIDE x SIDE threads makes one tile of the product, over `depth` steps of k; a thread keeps WORK x WORK
// sums. `products` is [part of k, batch..., m, n].
#define TILE (SIDE * WORK)
#define PITCH (TILE + 1)  // The odd length spreads a column over the memory banks.

// Copies SIDE steps of k by TILE lines, with zeros past the ends. Neighbouring threads take neighbouring elements,
// whichever way the operand lies.
#define LOAD_TILE(tile, from, line_stride, k_stride, first_line, lines)                                 \
  UNROLL for (int w = 0; w < WORK; ++w) {                                                               \
    const int step = k_stride == 1 ? x : y, line = (k_stride == 1 ? y : x) + w * SIDE;                  \
    const int is_inside = first_line + line < lines && start + step < end;                              \
    tile[step * PITCH + line] =                                                                         \
        is_inside ? from[(first_line + line) * line_stride + (start + step) * k_stride] : (real)0;      \
  }

GROUP_KERNEL weft_kernel(PARAMETERS) {
  SHARED real left_tile[SIDE * PITCH];
  SHARED real right_tile[SIDE * PITCH];
  const Arguments a = ARGUMENTS;
  const int x = LOCAL_ID % SIDE, y = LOCAL_ID / SIDE;

  index_t rest = (index_t)GROUP_ID;
  const index_t column = take_digit(&rest, a.column_tiles) * TILE;
  const index_t row = take_digit(&rest, a.row_tiles) * TILE;
  GLOBAL real* products = a.products + rest * a.m * a.n;
  GLOBAL const real* left = a.left;
  GLOBAL const real* right = a.right;
  UNROLL for (int axis = BATCH_RANK - 1; axis >= 0; --axis) {
    const index_t position = take_digit(&rest, a.batch[axis]);
    left += position * a.left_stride[axis];
    right += position * a.right_stride[axis];
  }
  const index_t first = rest * a.depth, end = a.k - first < a.depth ? a.k : first + a.depth;

  real sums[WORK * WORK];
  UNROLL for (int i = 0; i < WORK * WORK; ++i) sums[i] = 0;
  for (index_t start = first; start < end; start += SIDE) {
    LOAD_TILE(left_tile, left, a.left_stride[BATCH_RANK], a.left_stride[BATCH_RANK + 1], row, a.m)
    LOAD_TILE(right_tile, right, a.right_stride[BATCH_RANK + 1], a.right_stride[BATCH_RANK], column, a.n)
    BARRIER();
    for (int step = 0; step < SIDE; ++step) {
      UNROLL for (int i = 0; i < WORK * WORK; ++i) {
        sums[i] = fma(left_tile[step * PITCH + y + i / WORK * SIDE], right_tile[step * PITCH + x + i % WORK * SIDE],
                      sums[i]);
      }
    }
    BARRIER();
  }
  UNROLL for (int i = 0; i < WORK * WORK; ++i) {
    const index_t r = row + y + i / WORK * SIDE, c = column + x + i % WORK * SIDE;
    if (r < a.m && c < a.n) products[r * a.n + c] = sums[i];
  }
}
