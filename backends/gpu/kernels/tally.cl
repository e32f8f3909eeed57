// Sums that do not depend on the order of their terms: see tally.hpp. A tally's first word holds two halves: the
// greatest exponent among its terms, and the sum of those that are not finite. Its other words are the fixed-point sum.
#define EXPONENT_BIAS 1100
#define TALLY_WORDS(real) (sizeof(real) / 4 + 1)

// A term is below 2^(exponent + 1), so times 2^shift it is below 2^bits.
FUNCTION int tally_shift(GLOBAL const i64* tally, int bits) {
  return bits - 1 - (*(GLOBAL const i32*)tally - EXPONENT_BIAS);
}

#define DEFINE_TALLY(real)                                                                              \
  FUNCTION void tally_##real(GLOBAL i64* tallies, index_t place, real term, int bits, int is_adding) {  \
    GLOBAL i64* tally = tallies + (i64)place * TALLY_WORDS(real);                                       \
    if (term == 0) return;                                                                              \
    if (!(fabs(term) < INFINITE)) {                                                                     \
      if (is_adding) ATOMIC_ADD(f32, (GLOBAL f32*)tally + 1, (f32)term);                                \
    } else if (!is_adding) {                                                                            \
      ATOMIC_MAX((GLOBAL i32*)tally, ilogb(term) + EXPONENT_BIAS);                                      \
    } else {                                                                                            \
      const real scaled = ldexp(term, tally_shift(tally, bits)), whole = rint(scaled);                  \
      ATOMIC_ADD(i64, tally + 1, (i64)whole);                                                           \
      if (TALLY_WORDS(real) > 2) ATOMIC_ADD(i64, tally + 2, (i64)rint(ldexp(scaled - whole, bits)));    \
    }                                                                                                   \
  }
DEFINE_TALLY(f32)
#if TALLIES_F64
DEFINE_TALLY(f64)
#endif
#define TALLY(real, tallies, place, term, bits, is_adding) PASTE(tally_, real)(tallies, place, term, bits, is_adding)
