// A thread for each point of the grid; for theta's gradient, for every `point_threads`-th point.
KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (THREAD_ID >= a.threads) return;
  index_t batch = (index_t)THREAD_ID;
  index_t point = take_digit(&batch, a.point_threads);
  GLOBAL const position_t* theta = a.theta + batch * ROWS * COLUMNS;

#if IS_GRADIENT
  position_t sums[COLUMNS * COLUMNS] = {0};
  for (; point < a.points; point += a.point_threads.size) {
    const AffinePoint at = affine_point(&a, theta, point);
    position_t slopes[RANK];
    UNROLL for (int axis = 0; axis < RANK; ++axis) slopes[axis] = a.cotangent[(batch * a.points + point) * RANK + axis];
    add_theta_gradient(&at, slopes, sums);
  }
  store_theta_gradient(a.result, (index_t)THREAD_ID, sums);
#else
  const AffinePoint at = affine_point(&a, theta, point);
  UNROLL for (int axis = 0; axis < RANK; ++axis) a.result[(index_t)THREAD_ID * RANK + axis] = at.coordinate[axis];
#endif
}
