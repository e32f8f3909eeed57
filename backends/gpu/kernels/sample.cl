// The three samplers and their gradients. A thread finds one point's taps, then loops over its lane's channels.
#define IS_GRADIENT (WANTS_IMAGE || WANTS_POSITIONS)
#define EACH_TAP(k, axis) UNROLL for (int k = 0; k < (axis < RANK ? TAPS : 1); ++k)
#define IS_INSIDE (taps[0].is_inside[x] && taps[1].is_inside[y] && taps[2].is_inside[z])
#define OFFSET (taps[0].offset[x] + taps[1].offset[y] + taps[2].offset[z])

// Blends one channel's taps, axis by axis. Gives the value, then its slope along each axis. What a kernel does not
// use, the compiler drops.
FUNCTION void blend(const Arguments* a, GLOBAL const image_t* pixels, const Taps* taps, real* volume) {
  UNROLL for (int i = 0; i < 4; ++i) volume[i] = 0;
  EACH_TAP(z, 2) {
    real plane[3] = {0, 0, 0};
    EACH_TAP(y, 1) {
      real row[2] = {0, 0};
      EACH_TAP(x, 0) {
        const real value = IS_INSIDE ? (real)pixels[OFFSET] : (real)a->outside;
        row[0] = fma(taps[0].weight[x], value, row[0]);
        row[1] = fma(taps[0].slope[x], value, row[1]);
      }
      UNROLL for (int i = 0; i < 2; ++i) plane[i] = fma(taps[1].weight[y], row[i], plane[i]);
      plane[2] = fma(taps[1].slope[y], row[0], plane[2]);
    }
    UNROLL for (int i = 0; i < 3; ++i) volume[i] = fma(taps[2].weight[z], plane[i], volume[i]);
    volume[3] = fma(taps[2].slope[z], plane[0], volume[3]);
  }
}

#if IS_GRADIENT
// `image` and `result` are the offsets of the point's first channel. Adds to `slopes`, which are by coordinate.
FUNCTION void sample_backward(const Arguments* a, const Taps* taps, index_t image, index_t result, index_t lane,
                              position_t* slopes) {
  real sums[RANK] = {0};
  for (index_t channel = lane; channel < a->channels; channel += a->lanes) {
    const real cotangent = a->cotangent[result + channel * a->result_channel_stride];
    // A sample that was masked out sends nothing, even beside a pixel that is NaN.
    if (cotangent == 0) continue;
    const index_t pixels = image + channel * a->image_channel_stride;
#if WANTS_IMAGE
    EACH_TAP(z, 2) EACH_TAP(y, 1) EACH_TAP(x, 0) {
      const sum_t share = (sum_t)(cotangent * taps[2].weight[z] * taps[1].weight[y] * taps[0].weight[x]);
      if (IS_INSIDE) ATOMIC_ADD(sum_t, a->image_gradient + pixels + OFFSET, share);
    }
#endif
#if WANTS_POSITIONS
    real blended[4];
    blend(a, a->image + pixels, taps, blended);
    UNROLL for (int axis = 0; axis < RANK; ++axis) sums[axis] = fma(cotangent, blended[1 + axis], sums[axis]);
#endif
  }
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    if (taps[axis].chain != 0) slopes[axis] += (position_t)(sums[axis] * taps[axis].chain);
  }
}
#else
FUNCTION result_t sample_forward(const Arguments* a, const Taps* taps, GLOBAL const image_t* pixels) {
#if TAPS == 1
  const int x = 0, y = 0, z = 0;
  return IS_INSIDE ? pixels[OFFSET] : (result_t)a->outside;
#else
  real blended[4];
  blend(a, pixels, taps, blended);
  return blended[0];
#endif
}
#endif

KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (THREAD_ID >= a.threads) return;
  // Lanes are innermost where channels are; the other count of lanes is 1.
  index_t batch = (index_t)THREAD_ID;
  index_t lane = take_digit(&batch, a.inner_lanes);
  const index_t first_point = take_digit(&batch, a.point_threads);
  lane += take_digit(&batch, a.outer_lanes);
  GLOBAL const position_t* positions = a.positions + batch * a.positions_batch_stride;
  const index_t image = batch * a.image_batch_stride;

  // Only theta's gradient gives a thread several points.
#if IS_AFFINE && WANTS_POSITIONS
  position_t theta_sums[COLUMNS * COLUMNS] = {0};
  for (index_t point = first_point; point < a.points; point += a.point_threads.size) {
#else
  {
    const index_t point = first_point;
#endif
    real coordinate[RANK], origin[RANK] = {0};
#if IS_AFFINE
    const AffinePoint at = affine_point(&a, positions, point);
    UNROLL for (int axis = 0; axis < RANK; ++axis) coordinate[axis] = at.coordinate[axis];
#else
    index_t rest = point;
    UNROLL for (int axis = 0; axis < RANK; ++axis) {
      coordinate[axis] = positions[point * a.point_stride + axis * a.component_stride];
      if (a.is_flow) origin[axis] = (real)take_digit(&rest, a.out_size[axis]);
    }
#endif
    bool is_number = true;
    UNROLL for (int axis = 0; axis < RANK; ++axis) is_number = is_number && coordinate[axis] == coordinate[axis];
    Taps taps[3];
    UNROLL for (int axis = 0; axis < RANK; ++axis) {
      find_taps(&a, axis, origin[axis], is_number ? coordinate[axis] : 0, &taps[axis]);
    }
    UNROLL for (int axis = RANK; axis < 3; ++axis) lone_tap(&taps[axis]);
    const index_t result = batch * a.channels * a.points + point * a.result_point_stride;

#if IS_GRADIENT
    position_t slopes[RANK] = {0};
    if (is_number) sample_backward(&a, taps, image, result, lane, slopes);
#else
    for (index_t channel = lane; channel < a.channels; channel += a.lanes) {
      const result_t value = sample_forward(&a, taps, a.image + image + channel * a.image_channel_stride);
      a.result[result + channel * a.result_channel_stride] = is_number ? value : (result_t)a.no_value;
    }
#endif

    // Each batch entry and lane has its own copy of the positions' gradient; other kernels sum them.
#if IS_AFFINE && WANTS_POSITIONS
    add_theta_gradient(&a, &at, slopes, theta_sums);
#elif WANTS_POSITIONS
    GLOBAL position_t* copy = a.positions_gradient + (batch * a.lanes + lane) * a.points * RANK;
    UNROLL for (int axis = 0; axis < RANK; ++axis) copy[point * a.point_stride + axis * a.component_stride] = slopes[axis];
#endif
  }
#if IS_AFFINE && WANTS_POSITIONS
  store_theta_gradient(&a, a.positions_gradient, (batch * a.lanes + lane) * a.point_threads.size + first_point,
                       theta_sums);
#endif
}
