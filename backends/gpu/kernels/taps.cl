// One axis of a sampler, from a coordinate to its taps. Every rounded step is in the order of
// ops/sampling/sample_at.cpp, since one differing bit can pick another cell. TAPS is 1, 2 or 4.
typedef struct {
  unsigned_index_t offset[TAPS];
  bool is_inside[TAPS];
  real weight[TAPS];
  real slope[TAPS];  // Of the weight, with respect to the padded position.
  real chain;        // The padded position's slope with respect to the coordinate.
} Taps;

FUNCTION real wrapped(real p, real period) { return p - floor(p / period) * period; }

// For a position outside the image. Flips *chain where the image is mirrored.
FUNCTION real mirrored(const Arguments* a, int axis, real p, real* chain) {
  if (a->in_size[axis] == 1) return p;
  const real low = a->align_corners ? 0.0f : -0.5f, span = (real)(a->in_size[axis] - a->align_corners);
  const real phase = wrapped(p - low, 2 * span);
  if (phase < span) return phase + low;
  *chain = -*chain;
  return (2 * span - phase) + low;
}

#define PADS_POSITION (TAPS != 4 && (PADS_WITH_BORDER || PADS_BY_REFLECTION))

// The coordinate and the result count from the pixel `origin`, which is 0 but for a flow.
FUNCTION real padded_position(const Arguments* a, int axis, real origin, real coordinate, real* chain) {
  *chain = a->scale[axis];
  real p = a->scale[axis] == 0 ? 0 : (coordinate + a->shift) * a->scale[axis] + a->offset[axis];
  if (!(PADS_POSITION && PADS_WITH_BORDER)) {
    if (fabs(p) > POSITION_BOUND) *chain = 0;
    p = fmin(fmax(p, -POSITION_BOUND), POSITION_BOUND);
  }
  if (!PADS_POSITION) return p;
  const real low = -origin, high = (real)(a->in_size[axis] - 1) - origin;
  if (PADS_BY_REFLECTION && (p < low || p > high)) p = mirrored(a, axis, p + origin, chain) - origin;
  if (p > low && p < high) return p;
  *chain = 0;
  return p > low ? high : low;
}

// Sets tap k to the pixel that `centre`, a whole number, reads.
FUNCTION void place_tap(const Arguments* a, int axis, real centre, int k, Taps* taps) {
  const index_t size = a->in_size[axis];
  if (PADS_CIRCULARLY) {
    if (centre < 0 || centre > (real)(size - 1)) centre = wrapped(centre, (real)size);
  } else if (TAPS == 4 && PADS_BY_REFLECTION) {
    real unused = 0;
    if (centre < 0 || centre > (real)(size - 1)) centre = mirrored(a, axis, centre, &unused);
  }
  if (!PADS_WITH_ZEROS && !PADS_POSITION) centre = fmax(centre, (real)0);
  const index_t index = IS_WIDE ? (index_t)centre : SATURATED_I32(centre);
  // The upper tap of a position on the last centre lies past the edge.
  const bool may_be_outside = PADS_WITH_ZEROS || (PADS_POSITION && k == 1);
  taps->is_inside[k] = !may_be_outside || (unsigned_index_t)index < (unsigned_index_t)size;
  // A tap that is outside reads some pixel all the same, which takes fewer instructions than a branch.
  const unsigned_index_t read = min((unsigned_index_t)index, (unsigned_index_t)size - 1);
  taps->offset[k] = axis == 0 && !IS_CHANNELS_LAST ? read : read * a->in_stride[axis];
}

FUNCTION real inner_cubic(real d) { return ((KEYS_A + 2) * d - (KEYS_A + 3)) * d * d + 1; }
FUNCTION real inner_cubic_slope(real d) { return (3 * (KEYS_A + 2) * d - 2 * (KEYS_A + 3)) * d; }

// The taps of a coordinate that is NaN are safe to read, and mean nothing.
FUNCTION void find_taps(const Arguments* a, int axis, real origin, real coordinate, Taps* taps) {
#if TAPS == 1
  // Ties go to the even pixel, so they count from one.
  const real even = 2 * floor(origin / 2);
  const real p = padded_position(a, axis, even, coordinate + (origin - even), &taps->chain);
  place_tap(a, axis, rint(p) + even, 0, taps);
  taps->weight[0] = 1;
  taps->slope[0] = 0;
#else
  const real p = padded_position(a, axis, origin, coordinate, &taps->chain);
  const real whole = floor(p), cell = IS_FLOW ? whole + origin : whole, t = p - whole, s = 1 - t;
  UNROLL for (int k = 0; k < TAPS; ++k) {
    place_tap(a, axis, k + 1 == TAPS / 2 ? cell : cell + (k + 1 - TAPS / 2), k, taps);
  }
#if TAPS == 2
  const real weights[] = {s, t}, slopes[] = {-1, 1};
#elif IS_BSPLINE
  const real weights[] = {s * s * s / 6, (t / 2 - 1) * t * t + (real)2 / 3, (s / 2 - 1) * s * s + (real)2 / 3, t * t * t / 6};
  const real slopes[] = {-s * s / 2, t * (3 * t - 4) / 2, -s * (3 * s - 4) / 2, t * t / 2};
#else
  const real outer = KEYS_A * t * s;
  const real weights[] = {outer * s, inner_cubic(t), inner_cubic(s), outer * t};
  const real slopes[] = {KEYS_A * s * (s - 2 * t), inner_cubic_slope(t), -inner_cubic_slope(s),
                         KEYS_A * t * (2 * s - t)};
#endif
  UNROLL for (int k = 0; k < TAPS; ++k) {
    taps->weight[k] = weights[k];
    taps->slope[k] = slopes[k];
  }
#endif
}

// An axis that the image lacks has one tap, which changes nothing.
FUNCTION void lone_tap(Taps* taps) {
  taps->offset[0] = 0;
  taps->is_inside[0] = true;
  taps->weight[0] = 1;
  taps->slope[0] = 0;
}
