// max_pool over [planes, *size], and its gradient. Axes are counted x first, and there are always three.
#if STAGE == GATHER_GRADIENT
// Where windows overlap: a thread for each pixel adds the cotangents of the windows that it has won.
KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (THREAD_ID >= a.threads) return;
  index_t plane = (index_t)THREAD_ID, first[3] = {0, 0, 0}, last[3] = {0, 0, 0};
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    const index_t position = take_digit(&plane, a.size[axis]) + a.before[axis];
    // Window i covers it if position - window < i * stride <= position.
    first[axis] = position < a.window[axis] ? 0 : position - a.window[axis] + a.stride[axis].size;
    last[axis] = position;
    take_digit(&first[axis], a.stride[axis]);
    take_digit(&last[axis], a.stride[axis]);
    if (last[axis] >= a.count[axis].size) last[axis] = a.count[axis].size - 1;
  }
  value_t sum = 0;
  for (index_t z = first[2]; z <= last[2]; ++z) {
    for (index_t y = first[1]; y <= last[1]; ++y) {
      for (index_t x = first[0]; x <= last[0]; ++x) {
        const index_t window = ((plane * a.count[2].size + z) * a.count[1].size + y) * a.count[0].size + x;
        if (a.winners[window] == (index_t)THREAD_ID) sum += a.cotangent[window];
      }
    }
  }
  a.result[THREAD_ID] = sum;
}
#else
#define EACH_PIXEL(first, end)                          \
  for (index_t z = first[2]; z < end[2]; ++z)           \
    for (index_t y = first[1]; y < end[1]; ++y)         \
      for (index_t x = first[0], pixel = PIXEL(x, y, z); x < end[0]; ++x, ++pixel)
#define PIXEL(x, y, z) (((plane * a.size[2].size + (z)) * a.size[1].size + (y)) * a.size[0].size + (x))

// A thread for each window.
KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (THREAD_ID >= a.threads) return;
  // A window's cell runs on to the next window, or to the end of the image.
  index_t plane = (index_t)THREAD_ID, first[3] = {0, 0, 0}, end[3] = {1, 1, 1}, cell_end[3] = {1, 1, 1};
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    const index_t i = take_digit(&plane, a.count[axis]), start = i * a.stride[axis].size - a.before[axis];
    first[axis] = start > 0 ? start : 0;
    end[axis] = start + a.window[axis] < a.size[axis].size ? start + a.window[axis] : a.size[axis].size;
    cell_end[axis] = i + 1 < a.count[axis].size ? start + a.stride[axis].size : a.size[axis].size;
  }
  index_t winner = PIXEL(first[0], first[1], first[2]);
  value_t best = a.image[winner];
  EACH_PIXEL(first, end) {
    const value_t value = a.image[pixel];
    if (best == best && !(value <= best)) {
      best = value;
      winner = pixel;
    }
  }
#if STAGE == FIND_MAXIMA
  a.result[THREAD_ID] = best;
#elif STAGE == FIND_WINNERS
  a.winners[THREAD_ID] = winner;
#else
  const value_t cotangent = a.cotangent[THREAD_ID];
  EACH_PIXEL(first, cell_end) a.result[pixel] = pixel == winner ? cotangent : 0;
#endif
}
#endif
