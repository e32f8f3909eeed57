// Adds each tally to its place.
KERNEL weft_kernel(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (THREAD_ID >= a.threads) return;
  GLOBAL const i64* tally = a.tallies + THREAD_ID * TALLY_WORDS(real);
  if (tally[0] == 0) return;
  real scaled = (real)tally[1];
  // What the conversion has rounded off joins the low word.
  if (TALLY_WORDS(real) > 2) scaled += (real)(tally[1] - (i64)scaled) + ldexp((real)tally[2], -a.bits);
  const real not_finite = ((GLOBAL const f32*)tally)[1];
  a.places[THREAD_ID] += not_finite != 0 ? not_finite : ldexp(scaled, -tally_shift(tally, a.bits));
}
