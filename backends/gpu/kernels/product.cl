// How the two kernels for products address their operands: see products/product.hpp. Digits are counted fastest first.
#if IS_INTEGER
#define MULTIPLY_ADD(a, b, sum) (real)((u64)(a) * (u64)(b) + (u64)(sum))
#else
#define MULTIPLY_ADD(a, b, sum) fma(a, b, sum)
#endif
#define LEAST(a, b) ((a) < (b) ? (a) : (b))

// What one index adds to an element of `right` or of the result: an offset to its image, and a move within that.
typedef struct {
  index_t offset, move[RANK + 1];
} Place;

FUNCTION index_t offset_of(index_t index, int digits, const Divisor* size, const index_t* stride) {
  index_t offset = 0;
  UNROLL for (int i = 0; i + 1 < digits; ++i) offset += take_digit(&index, size[i]) * stride[i];
  return offset + index * stride[digits - 1];
}

FUNCTION Place place_of(index_t index, int rank, const Divisor* size, const index_t* stride) {
  Place place;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    place.move[axis] = axis < rank ? take_digit(&index, size[axis]) * stride[axis] : 0;
  }
  place.offset = index * stride[rank];
  return place;
}

// Whether the two lead to a pixel of the image. If so, *offset is its.
FUNCTION bool meet(Place first, Place second, const index_t* start, const index_t* size, index_t* offset) {
  bool is_inside = true;
  unsigned_index_t pixel = 0;
  UNROLL for (int axis = RANK - 1; axis >= 0; --axis) {
    const unsigned_index_t position = first.move[axis] + (second.move[axis] + start[axis]);
    is_inside &= position < (unsigned_index_t)size[axis];
    pixel = pixel * size[axis] + position;
  }
  *offset = (index_t)(pixel + first.offset + second.offset);
  return is_inside;
}

#define OF_MATRIX(operand, matrix) offset_of(matrix, MATRIX_DIGITS, a.matrix_digit, a.operand##_by_matrix)
#define LEFT_ROW(row) (a.left_start + offset_of(row, ROW_RANK + 1, a.row_digit, a.left_by_row))
#define LEFT_STEP(step) offset_of(step, RANK + 1, a.step_digit, a.left_by_step)
#define RIGHT_COLUMN(column) place_of(column, RANK, a.column_digit, a.right_by_column)
#define RIGHT_STEP(step) place_of(step, RANK, a.step_digit, a.right_by_step)

FUNCTION real right_at(const Arguments* a, GLOBAL const real* right, Place column, Place step, bool is_wanted) {
  index_t offset;
  return meet(column, step, a->right_start, a->right_size, &offset) && is_wanted ? right[offset] : (real)0;
}

// Of the steps first, first + stride and so on, below `end`. `left` points at the row.
FUNCTION real sum_of_steps(const Arguments* arguments, GLOBAL const real* left, GLOBAL const real* right, Place column,
                           index_t first, index_t end, index_t stride) {
#define a (*arguments)
  real sum = 0;
  for (index_t step = first; step < end; step += stride) {
    index_t offset;
    const bool is_inside = meet(column, RIGHT_STEP(step), a.right_start, a.right_size, &offset);
    if (is_inside || !SKIPS_OUTSIDE) sum = MULTIPLY_ADD(left[LEFT_STEP(step)], is_inside ? right[offset] : (real)0, sum);
  }
#undef a
  return sum;
}

// `first` is the offset of the matrix's result. Only rows with spatial digits can lead outside it.
#define STORE(first, row, column, sum)                                                                     \
  {                                                                                                        \
    index_t at;                                                                                            \
    const bool is_inside = meet(place_of(row, ROW_RANK, a.row_digit, a.result_by_row),                     \
                                place_of(column, RANK, a.column_digit, a.result_by_column), a.result_start, \
                                a.result_size, &at);                                                       \
    if (ROW_RANK == 0 || is_inside) FINISH(first + at, sum)                                                \
  }
