// The three samplers and their gradients. A thread finds one point's taps, then loops over its lane's channels.
#define IS_GRADIENT (WANTS_IMAGE || WANTS_POSITIONS)
#define EACH_TAP(k, axis) UNROLL for (int k = 0; k < (axis < RANK ? TAPS : 1); ++k)
#define IS_INSIDE (taps[0].is_inside[x] & taps[1].is_inside[y] & taps[2].is_inside[z])
#define OFFSET (taps[0].offset[x] + taps[1].offset[y] + taps[2].offset[z])
#define EACH_CHANNEL for (index_t channel = lane; channel < CHANNELS; channel += HAS_LANES ? a->lanes.size : 1)
#define IMAGE_CHANNEL (IS_CHANNELS_LAST ? channel : channel * a->pixels)
#define RESULT_CHANNEL (IS_CHANNELS_LAST ? channel : channel * a->points)
// The first tap of an axis starts a sum, and an axis that the image lacks leaves it alone.
#define BLENDED(axis, k, weight, value, sum) \
  (axis >= RANK ? (value) : k == 0 ? (weight) * (value) : fma(weight, value, sum))

// Blends one channel's taps, axis by axis. Gives the value, then its slope along each axis. What a kernel does not
// use, the compiler drops.
FUNCTION void blend(const Arguments* a, index_t pixels, const Taps* taps, real* volume) {
  UNROLL for (int i = 0; i < 4; ++i) volume[i] = 0;
  EACH_TAP(z, 2) {
    real plane[3] = {0, 0, 0};
    EACH_TAP(y, 1) {
      real row[2] = {0, 0};
      EACH_TAP(x, 0) {
        const real pixel = (real)a->image[pixels + OFFSET], value = IS_INSIDE ? pixel : (real)a->outside;
        row[0] = BLENDED(0, x, taps[0].weight[x], value, row[0]);
        row[1] = BLENDED(0, x, taps[0].slope[x], value, row[1]);
      }
      UNROLL for (int i = 0; i < 2; ++i) plane[i] = BLENDED(1, y, taps[1].weight[y], row[i], plane[i]);
      plane[2] = BLENDED(1, y, taps[1].slope[y], row[0], plane[2]);
    }
    UNROLL for (int i = 0; i < 3; ++i) volume[i] = BLENDED(2, z, taps[2].weight[z], plane[i], volume[i]);
    volume[3] = BLENDED(2, z, taps[2].slope[z], plane[0], volume[3]);
  }
}

#if IS_GRADIENT
// `image` and `result` are the offsets of the point's first channel. Adds to `slopes`, which are by coordinate.
FUNCTION void sample_backward(const Arguments* a, const Taps* taps, index_t image, index_t result, index_t lane,
                              position_t* slopes) {
  real sums[RANK] = {0};
  EACH_CHANNEL {
    const real cotangent = a->cotangent[result + RESULT_CHANNEL];
    // A sample that was masked out sends nothing, even beside a pixel that is NaN.
    if (cotangent == 0) continue;
    const index_t pixels = image + IMAGE_CHANNEL;
#if WANTS_IMAGE
    EACH_TAP(z, 2) EACH_TAP(y, 1) EACH_TAP(x, 0) {
      const sum_t share = (sum_t)(cotangent * taps[2].weight[z] * taps[1].weight[y] * taps[0].weight[x]);
#if IS_TALLIED
      if (IS_INSIDE) TALLY(sum_t, a->tallies, pixels + OFFSET, share, a->bits, a->is_adding);
#else
      if (IS_INSIDE) ATOMIC_ADD(sum_t, a->image_gradient + (pixels + OFFSET), share);
#endif
    }
#endif
#if WANTS_POSITIONS
    real blended[4];
    blend(a, pixels, taps, blended);
    UNROLL for (int axis = 0; axis < RANK; ++axis) sums[axis] = fma(cotangent, blended[1 + axis], sums[axis]);
#endif
  }
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    if (taps[axis].chain != 0) slopes[axis] += (position_t)(sums[axis] * taps[axis].chain);
  }
}
#else
FUNCTION void sample_forward(const Arguments* a, const Taps* taps, index_t image, index_t result, index_t lane,
                             bool is_number) {
  EACH_CHANNEL {
#if TAPS == 1
    const int x = 0, y = 0, z = 0;
    const result_t value = IS_INSIDE ? a->image[image + IMAGE_CHANNEL + OFFSET] : (result_t)a->outside;
#else
    real blended[4];
    blend(a, image + IMAGE_CHANNEL, taps, blended);
    const result_t value = blended[0];
#endif
    a->result[result + RESULT_CHANNEL] = is_number ? value : (result_t)a->no_value;
  }
}
#endif

// Only a flow's components are planes, where channels are.
#define COMPONENT(point, axis) (IS_FLOW && !IS_CHANNELS_LAST ? axis * a->points + point : point * RANK + axis)

KERNEL weft_kernel(PARAMETERS) {
  const Arguments arguments = ARGUMENTS, *a = &arguments;
  if (THREAD_ID >= a->threads) return;
  // Lanes are innermost where channels are.
  index_t batch = (index_t)THREAD_ID, lane = 0;
  if (HAS_LANES && IS_CHANNELS_LAST) lane = take_digit(&batch, a->lanes);
  const index_t first_point = take_digit(&batch, a->point_threads);
  if (HAS_LANES && !IS_CHANNELS_LAST) lane = take_digit(&batch, a->lanes);
  GLOBAL const position_t* positions = a->positions + batch * a->positions_batch_stride;
  const index_t image = batch * a->image_batch_stride;

  // Only theta's gradient gives a thread several points.
#if IS_AFFINE && WANTS_POSITIONS
  position_t theta_sums[COLUMNS * COLUMNS] = {0};
  for (index_t point = first_point; point < a->points; point += a->point_threads.size) {
#else
  {
    const index_t point = first_point;
#endif
    real coordinate[RANK], origin[RANK] = {0};
#if IS_AFFINE
    const AffinePoint at = affine_point(a, positions, point);
    UNROLL for (int axis = 0; axis < RANK; ++axis) coordinate[axis] = at.coordinate[axis];
#else
    UNROLL for (int axis = 0; axis < RANK; ++axis) coordinate[axis] = positions[COMPONENT(point, axis)];
#endif
#if IS_FLOW
    index_t rest = point;
    UNROLL for (int axis = 0; axis + 1 < RANK; ++axis) origin[axis] = (real)take_digit(&rest, a->out_size[axis]);
    origin[RANK - 1] = (real)rest;
#endif
    bool is_number = true;
    UNROLL for (int axis = 0; axis < RANK; ++axis) is_number = is_number && coordinate[axis] == coordinate[axis];
    Taps taps[3];
    UNROLL for (int axis = 0; axis < RANK; ++axis) find_taps(a, axis, origin[axis], coordinate[axis], &taps[axis]);
    UNROLL for (int axis = RANK; axis < 3; ++axis) lone_tap(&taps[axis]);
    const index_t result =
        (SHARES_COTANGENT ? 0 : batch * CHANNELS * a->points) + (IS_CHANNELS_LAST ? point * CHANNELS : point);

#if IS_GRADIENT
    position_t slopes[RANK] = {0};
    if (is_number) sample_backward(a, taps, image, result, lane, slopes);
#else
    sample_forward(a, taps, image, result, lane, is_number);
#endif

    // Each batch entry and lane has its own copy of the positions' gradient; other kernels sum them.
#if IS_AFFINE && WANTS_POSITIONS
    add_theta_gradient(&at, slopes, theta_sums);
#elif WANTS_POSITIONS
    GLOBAL position_t* copy = a->positions_gradient + (batch * a->lanes.size + lane) * a->points * RANK;
    UNROLL for (int axis = 0; axis < RANK; ++axis) copy[COMPONENT(point, axis)] = slopes[axis];
#endif
  }
#if IS_AFFINE && WANTS_POSITIONS
  store_theta_gradient(a->positions_gradient, (batch * a->lanes.size + lane) * a->point_threads.size + first_point, theta_sums);
#endif
}
