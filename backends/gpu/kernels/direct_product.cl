// For a product that would leave most of a tile or of the device empty: a depthwise convolution, a matrix times a
// vector, a small layer. `lanes` threads of a group share the steps of one element of the result.
#if HAS_LANES
GROUP_KERNEL weft_kernel(PARAMETERS) {
  SHARED real sums[GROUP_SIZE];
  const Arguments a = ARGUMENTS;
  // Neighbouring threads take neighbouring steps, or else neighbouring elements.
  index_t slow = LOCAL_ID;
  const index_t fast = take_digit(&slow, a.fast_threads), lanes = a.lanes;
  const index_t lane = LIES_ALONG_STEPS ? fast : slow, spacing = LIES_ALONG_STEPS ? 1 : a.fast_threads.size;
  index_t part = (index_t)GROUP_ID;
  const index_t element = take_digit(&part, a.blocks) * a.block_size + (LIES_ALONG_STEPS ? slow : fast);
#else
KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  const index_t lane = 0, lanes = 1;
  index_t part = (index_t)(THREAD_ID / GROUP_SIZE);
  const index_t element = take_digit(&part, a.blocks) * GROUP_SIZE + (index_t)(THREAD_ID % GROUP_SIZE);
#endif
  const bool is_wanted = element < a.elements;
  index_t matrix = is_wanted ? element : 0;
  const index_t column = take_digit(&matrix, a.columns), row = take_digit(&matrix, a.rows);
  const index_t first = part * a.depth, end = is_wanted ? first + LEAST(a.steps - first, a.depth) : 0;
  GLOBAL const real* left = a.left + OF_MATRIX(left, matrix) + LEFT_ROW(row);
  GLOBAL const real* right = a.right + OF_MATRIX(right, matrix);
  real sum = sum_of_steps(&a, left, right, RIGHT_COLUMN(column), first + lane, end, lanes);

#if HAS_LANES
#define ADD(a, b) MULTIPLY_ADD((real)1, a, b)
  sums[LOCAL_ID] = sum;
  BARRIER();
  FOLD_ONTO_FIRST_LANES(ADD, sum, sums, lane, lanes, spacing)
  BARRIER();
  FOLD_ONTO_LANE_0(ADD, sum, sums, lane, lanes, spacing)
#endif
  if (is_wanted && lane == 0) STORE(part * a.result_count + OF_MATRIX(result, matrix), row, column, sum)
}
