// What every kernel starts with.
typedef unsigned char u8;
typedef int i32;
typedef unsigned int u32;
typedef LONG i64;
typedef unsigned LONG u64;
typedef float f32;
#if IS_WIDE
typedef i64 index_t;
typedef u64 unsigned_index_t;
#else
typedef i32 index_t;
typedef u32 unsigned_index_t;
#endif

#define UNROLL _Pragma("unroll")
#define PASTE(a, b) a##b
#define ATOMIC_ADD(type, p, x) PASTE(ATOMIC_ADD_, type)(p, x)
#define INFINITE F32_OF_BITS(0x7f800000U)
#define NOT_A_NUMBER F32_OF_BITS(0x7fc00000U)

typedef struct {
  index_t size;
  u32 multiplier, shift;
} Divisor;

FUNCTION Divisor make_divisor(index_t size, i32 multiplier, i32 shift) {
  const Divisor divisor = {size, (u32)multiplier, (u32)shift};
  return divisor;
}

// Divides *rest, which is not negative, and returns the remainder.
FUNCTION index_t take_digit(index_t* rest, Divisor by) {
  const index_t whole = *rest;
#if IS_WIDE
  *rest = whole / by.size;
#else
  *rest = (index_t)((MUL_HI((u32)whole, by.multiplier) + (u32)whole) >> by.shift);
#endif
  return whole - *rest * by.size;
}

// The two steps that fold a group's `lanes` totals, with a barrier before each. A thread has its `total` at LOCAL_ID in
// `shared`, and the next lane's is `spacing` further on.
#define FIRST_LANES 16
#define FOLD_LANES(fold, total, shared, first, end, step, spacing)  \
  for (int other = first; other < (end); other += step) {           \
    total = fold(total, shared[LOCAL_ID + other * (spacing)]);      \
  }
#define FOLD_ONTO_FIRST_LANES(fold, total, shared, lane, lanes, spacing)               \
  if (lane < FIRST_LANES) {                                                            \
    FOLD_LANES(fold, total, shared, FIRST_LANES, lanes - lane, FIRST_LANES, spacing)   \
    shared[LOCAL_ID] = total;                                                          \
  }
#define FOLD_ONTO_LANE_0(fold, total, shared, lane, lanes, spacing) \
  if (lane == 0) FOLD_LANES(fold, total, shared, 1, lanes < FIRST_LANES ? lanes : FIRST_LANES, 1, spacing)

// Swaps the word that holds the byte. Buffers are aligned and padded to whole words.
FUNCTION void ATOMIC_ADD_u8(GLOBAL u8* address, u8 value) {
  const u32 place = (u32)((size_t)address & 3), shift = 8 * place;
  GLOBAL u32* word = (GLOBAL u32*)(address - place);
  u32 seen = 0, old;
  do {
    old = seen;
    const u32 sum = ((old >> shift) + value) & 255U;
    seen = COMPARE_AND_SWAP(word, old, (old & ~(255U << shift)) | (sum << shift));
  } while (seen != old);
}

// As core/graph/random.hpp.
FUNCTION u64 random_bits(u64 key, u64 index) {
  u64 bits = key + (index + 1) * 0x9e3779b97f4a7c15UL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9UL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebUL;
  return bits ^ (bits >> 31);
}

// The first thread to meet a bad index fills in the report, a BadIndex.
FUNCTION i64 check_index(i64 index, i64 size, i64 check, GLOBAL i64* report) {
  const i64 wrapped = index < 0 ? index + size : index;
  if (wrapped >= 0 && wrapped < size) return wrapped;
  if (COMPARE_AND_SWAP((GLOBAL u32*)report, 0U, 1U) == 0U) {
    report[1] = check;
    report[2] = index;
    report[3] = size;
  }
  return 0;
}
