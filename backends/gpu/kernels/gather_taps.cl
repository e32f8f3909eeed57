// [planes, anything, inner] -> [planes, *size, inner], by a table of taps for each of AXES axes, x first. Row i of an
// axis is taps starts[i] to starts[i + 1], and a tap is an offset in elements. A thread makes one output position in up
// to PLANES planes, so that they share the tables' loads.
#define FIRST_TAP(axis) (axis < AXES ? a.starts[a.first_row[axis % AXES] + position[axis % AXES]] : 0)
#define END_TAP(axis) (axis < AXES ? a.starts[a.first_row[axis % AXES] + position[axis % AXES] + 1] : 1)
#define OFFSET(tap, axis) (axis < AXES ? a.offsets[tap] : 0)
#define WEIGHT(tap, axis) (axis < AXES ? a.weights[tap] : (value_t)1)
#define EACH_PLANE UNROLL for (int plane = 0; plane < PLANES; ++plane)
#define BLOCK 256  // A long row is summed in blocks, to keep it accurate.

KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (THREAD_ID >= a.threads) return;
  index_t rest = (index_t)THREAD_ID, position[AXES];
  const index_t inner = take_digit(&rest, a.inner);
  UNROLL for (int axis = 0; axis < AXES; ++axis) position[axis] = take_digit(&rest, a.size[axis]);
  const index_t planes = a.planes - rest * PLANES;
  GLOBAL const value_t* input = a.input + rest * PLANES * a.input_plane + inner;
  GLOBAL value_t* output = a.output + rest * (PLANES - 1) * a.output_plane + (index_t)THREAD_ID;

  sum_t sums[PLANES] = {0};
#if PICKS
  UNROLL for (int axis = 0; axis < AXES; ++axis) input += a.offsets[FIRST_TAP(axis)];
  EACH_PLANE if (plane < planes) sums[plane] = input[plane * a.input_plane];
#else
  const index_t first_x = FIRST_TAP(0), end_x = END_TAP(0), first_y = FIRST_TAP(1), end_y = END_TAP(1);
  for (index_t z = FIRST_TAP(2), end_z = END_TAP(2); z < end_z; ++z) {
    for (index_t y = first_y; y < end_y; ++y) {
      for (index_t block = first_x; block < end_x; block += BLOCK) {
        sum_t row[PLANES] = {0};
        for (index_t x = block; x < end_x && x < block + BLOCK; ++x) {
          GLOBAL const value_t* tap = input + OFFSET(z, 2) + OFFSET(y, 1) + OFFSET(x, 0);
#if HAS_WEIGHTS
          EACH_PLANE if (plane < planes) row[plane] = fma(WEIGHT(x, 0), tap[plane * a.input_plane], row[plane]);
#else
          EACH_PLANE if (plane < planes) row[plane] += tap[plane * a.input_plane];
#endif
        }
#if HAS_WEIGHTS
        EACH_PLANE sums[plane] = fma(WEIGHT(z, 2) * WEIGHT(y, 1), row[plane], sums[plane]);
#else
        EACH_PLANE sums[plane] += row[plane];
#endif
      }
    }
  }
#endif
  EACH_PLANE if (plane < planes) output[plane * a.output_plane] = (value_t)sums[plane];
}
