// What affine_grid and affine_sample share: theta's coordinates, rounded step by step as the composed form rounds
// them, and its gradient. Axes are counted x first.
#define COLUMNS (RANK + 1)

typedef struct {
  position_t base[COLUMNS], coordinate[RANK];
  position_t divisor;  // Of a homography.
} AffinePoint;

FUNCTION position_t apply_row(GLOBAL const position_t* row, const position_t* base) {
  position_t total = row[0] * base[0];
  UNROLL for (int axis = 1; axis < RANK; ++axis) total = total + row[axis] * base[axis];
  return total + row[RANK];
}

FUNCTION AffinePoint affine_point(const Arguments* a, GLOBAL const position_t* theta, index_t point) {
  AffinePoint result;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    const position_t i = (position_t)(axis + 1 < RANK ? take_digit(&point, a->out_size[axis]) : point);
    result.base[axis] = a->base_divisor[axis] == 0 ? i : (2 * i + a->base_shift) / a->base_divisor[axis] - 1;
  }
  result.base[RANK] = 1;
  result.divisor = ROWS > RANK ? apply_row(theta + RANK * COLUMNS, result.base) : 1;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    result.coordinate[axis] = apply_row(theta + axis * COLUMNS, result.base);
    if (ROWS > RANK && result.divisor == 0 && result.coordinate[axis] == 0) result.coordinate[axis] = 1;
    if (ROWS > RANK) result.coordinate[axis] /= result.divisor;
  }
  return result;
}

// Adds one point's share to `sums`, which has COLUMNS x COLUMNS entries. `slopes` are with respect to its coordinates.
FUNCTION void add_theta_gradient(const AffinePoint* at, const position_t* slopes, position_t* sums) {
  position_t rows[COLUMNS];
  rows[RANK] = 0;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    rows[axis] = slopes[axis];
    if (ROWS > RANK) {
      const int is_finite = fabs(at->coordinate[axis]) < INFINITE;
      rows[axis] = is_finite ? slopes[axis] / at->divisor : 0;
      rows[RANK] -= is_finite ? rows[axis] * at->coordinate[axis] : 0;
    }
  }
  UNROLL for (int i = 0; i < COLUMNS * COLUMNS; ++i) sums[i] = fma(rows[i / COLUMNS], at->base[i % COLUMNS], sums[i]);
}

// Writes a thread's sums as row `row` of the partial results.
FUNCTION void store_theta_gradient(GLOBAL position_t* partials, index_t row, const position_t* sums) {
  UNROLL for (int i = 0; i < ROWS * COLUMNS; ++i) partials[row * ROWS * COLUMNS + i] = sums[i];
}
