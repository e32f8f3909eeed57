// A group makes one tile of a product, over `depth` steps. It stages STEPS of them at a time in shared memory, and
// fetches the next ones into registers meanwhile. A thread keeps WORK_ROWS x WORK_COLUMNS sums.
#define THREAD_COLUMNS (GROUP_SIZE / THREAD_ROWS)
#define ROWS (THREAD_ROWS * WORK_ROWS)
#define COLUMNS (THREAD_COLUMNS * WORK_COLUMNS)

// A thread's lines come in runs of four, which one load from shared memory brings.
#define RUN(work) LEAST(work, 4)
#define LINE(thread, threads, work, i) (((i) / RUN(work) * threads + thread) * RUN(work) + (i) % RUN(work))
#define ROW(i) LINE(y, THREAD_ROWS, WORK_ROWS, i)
#define COLUMN(j) LINE(x, THREAD_COLUMNS, WORK_COLUMNS, j)

// A thread fetches one step of several lines. Neighbours take neighbouring elements, whichever way the operand lies.
#define FETCHERS (GROUP_SIZE / STEPS)
#define FETCHES(lines) ((lines + FETCHERS - 1) / FETCHERS)
#define EACH_FETCH(lines) UNROLL for (int i = 0; i < FETCHES(lines); ++i)
#define FETCH(start)                                                                                    \
  {                                                                                                     \
    const index_t left_at = LEFT_STEP(LEAST(start + left_step, end - 1));                               \
    EACH_FETCH(ROWS) left_next[i] = start + left_step < end ? left[left_rows[i] + left_at] : (real)0;   \
    const Place step = RIGHT_STEP(LEAST(start + right_step, end - 1));                                  \
    EACH_FETCH(COLUMNS) right_next[i] = right_at(&a, right, right_columns[i], step, start + right_step < end); \
  }

GROUP_KERNEL weft_kernel(PARAMETERS) {
  // The padding spreads the steps of one line over the memory banks.
  SHARED real left_tile[STEPS][ROWS + 4] __attribute__((aligned(16)));
  SHARED real right_tile[STEPS][COLUMNS + 4] __attribute__((aligned(16)));
  const Arguments a = ARGUMENTS;
  const int local_id = LOCAL_ID, x = local_id % THREAD_COLUMNS, y = local_id / THREAD_COLUMNS;
  const int left_step = LEFT_LIES_ALONG_STEPS ? local_id % STEPS : local_id / FETCHERS;
  const int left_line = LEFT_LIES_ALONG_STEPS ? local_id / STEPS : local_id % FETCHERS;
  const int right_step = RIGHT_LIES_ALONG_STEPS ? local_id % STEPS : local_id / FETCHERS;
  const int right_line = RIGHT_LIES_ALONG_STEPS ? local_id / STEPS : local_id % FETCHERS;

  index_t part = (index_t)GROUP_ID;
  const index_t row = take_digit(&part, a.row_tiles) * ROWS, column = take_digit(&part, a.column_tiles) * COLUMNS;
  const index_t matrix = take_digit(&part, a.matrices);
  const index_t first = part * a.depth, end = first + LEAST(a.steps - first, a.depth);
  GLOBAL const real* left = a.left + OF_MATRIX(left, matrix);
  GLOBAL const real* right = a.right + OF_MATRIX(right, matrix);

  // Lines past the end repeat the last, and their sums are dropped.
  index_t left_rows[FETCHES(ROWS)];
  Place right_columns[FETCHES(COLUMNS)];
  EACH_FETCH(ROWS) left_rows[i] = LEFT_ROW(LEAST(row + left_line + i * FETCHERS, a.rows - 1));
  EACH_FETCH(COLUMNS) right_columns[i] = RIGHT_COLUMN(LEAST(column + right_line + i * FETCHERS, a.columns - 1));

  real sums[WORK_ROWS * WORK_COLUMNS], left_next[FETCHES(ROWS)], right_next[FETCHES(COLUMNS)];
  UNROLL for (int i = 0; i < WORK_ROWS * WORK_COLUMNS; ++i) sums[i] = 0;
  FETCH(first)
  for (index_t start = first; start < end; start += STEPS) {
    EACH_FETCH(ROWS) if (left_line < ROWS) left_tile[left_step][left_line + i * FETCHERS] = left_next[i];
    EACH_FETCH(COLUMNS) if (right_line < COLUMNS) right_tile[right_step][right_line + i * FETCHERS] = right_next[i];
    BARRIER();
    FETCH(start + STEPS)
    UNROLL for (int step = 0; step < STEPS; ++step) {
      real lefts[WORK_ROWS], rights[WORK_COLUMNS];
      UNROLL for (int i = 0; i < WORK_ROWS; ++i) lefts[i] = left_tile[step][ROW(i)];
      UNROLL for (int j = 0; j < WORK_COLUMNS; ++j) rights[j] = right_tile[step][COLUMN(j)];
      UNROLL for (int i = 0; i < WORK_ROWS * WORK_COLUMNS; ++i) {
        sums[i] = MULTIPLY_ADD(lefts[i / WORK_COLUMNS], rights[i % WORK_COLUMNS], sums[i]);
      }
    }
    BARRIER();
  }

  // An epilogue is printed once, in a loop. That reads a copy, so that the sums themselves can stay in registers.
  real finished[WORK_ROWS * WORK_COLUMNS];
  UNROLL for (int i = 0; i < WORK_ROWS * WORK_COLUMNS; ++i) finished[i] = sums[i];
  const index_t result = part * a.result_count + OF_MATRIX(result, matrix);
#if HAS_EPILOGUE || SKIPS_OUTSIDE
  _Pragma("unroll 1")
#else
  UNROLL
#endif
  for (int i = 0; i < WORK_ROWS * WORK_COLUMNS; ++i) {
    const index_t r = row + ROW(i / WORK_COLUMNS), c = column + COLUMN(i % WORK_COLUMNS);
    if (r >= a.rows || c >= a.columns) continue;
    // The tiles hold zeros for what is outside, so a NaN may have come from those.
    if (SKIPS_OUTSIDE && finished[i] != finished[i])
      finished[i] = sum_of_steps(&a, left + LEFT_ROW(r), right, RIGHT_COLUMN(c), first, end, 1);
    STORE(result, r, c, finished[i])
  }
}
