// [planes, *size, inner] -> [planes, *window, *count, 1], or [planes, *count, *window, inner] with channels last.
// A thread makes one output position in up to PLANES planes. Axes are counted x first; the first RANK digits of the
// position belong to one of those two lists and the next RANK to the other.
KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (THREAD_ID >= a.threads) return;
  index_t rest = (index_t)THREAD_ID, position[RANK];
  index_t offset = take_digit(&rest, a.inner);
  UNROLL for (int axis = 0; axis < RANK; ++axis) position[axis] = -a.before[axis];
  UNROLL for (int i = 0; i < 2 * RANK; ++i) position[i % RANK] += take_digit(&rest, a.digit[i]) * a.digit_step[i];

  bool is_inside = true;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    is_inside = is_inside && position[axis] >= 0 && position[axis] < a.size[axis];
    if (is_inside) offset += position[axis] * a.stride[axis];
  }
  GLOBAL value_t* output = a.output + rest * (PLANES - 1) * a.output_plane + (index_t)THREAD_ID;
  UNROLL for (int i = 0; i < PLANES; ++i) {
    const index_t plane = rest * PLANES + i;
    if (plane < a.planes) output[i * a.output_plane] = is_inside ? a.input[plane * a.input_plane + offset] : 0;
  }
}
