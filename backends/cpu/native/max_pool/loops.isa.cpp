// Max pooling and its gradient.

#include "backends/cpu/native/max_pool/loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using std::int64_t;

/// Computes in vectors all the same, because a compiler turns scalar selects into branches that mispredict.
template <class T>
struct OnePlane {
  using Pixel = NarrowBatch<T>;
  static constexpr int lanes = 1;
  static Pixel load(const T* from) { return Pixel(*from); }
  static void store(T* to, Pixel value) { *to = value.get(0); }
};

struct PlaneInEachLane {
  using Pixel = xsimd::batch<float>;
  static constexpr int lanes = Pixel::size;
  static Pixel load(const float* from) { return Pixel::load_unaligned(from); }
  static void store(float* to, Pixel value) { value.store_unaligned(to); }
};

template <class Kind, class T, bool IsGradient>
void pool_windows(const PoolRun<T> run) {
  using Pixel = typename Kind::Pixel;
  int64_t window = 0;
  for (int64_t iz = 0; iz < run.counts[0]; ++iz) {
    for (int64_t iy = 0; iy < run.counts[1]; ++iy) {
      for (int64_t ix = 0; ix < run.counts[2]; ++ix, window += Kind::lanes) {
        const Interval zs = run.windows[0][iz];
        const Interval ys = run.windows[1][iy];
        const Interval xs = run.windows[2][ix];
        const auto for_each_pixel = [&](const auto& visit) {
          for (int64_t z = zs.first; z < zs.last; ++z) {
            for (int64_t y = ys.first; y < ys.last; ++y) {
              const int64_t row = z * run.slice_stride + y * run.row_stride - run.first_pixel;
              for (int64_t x = xs.first; x < xs.last; ++x) visit((row + x) * Kind::lanes);
            }
          }
        };
        Pixel best(-static_cast<T>(__builtin_inf()));
        for_each_pixel([&](int64_t at) {
          const Pixel value = Kind::load(run.image + at);
          best = xsimd::select((value > best) | xsimd::isnan(value), value, best);
        });
        if constexpr (IsGradient) {
          // The first pixel that equals the maximum, or is NaN, takes what there is and leaves nothing.
          const Pixel zero(T{0});
          Pixel left = Kind::load(run.cotangent + window);
          for_each_pixel([&](int64_t at) {
            const Pixel value = Kind::load(run.image + at);
            const auto wins = (value == best) | xsimd::isnan(value);
            Kind::store(run.result + at, Kind::load(run.result + at) + xsimd::select(wins, left, zero));
            left = xsimd::select(wins, zero, left);
          });
        } else {
          Kind::store(run.result + window, best);
        }
      }
    }
  }
}

template <class Kind, class T>
void pool(const PoolRun<T>& run) {
  if (run.cotangent != nullptr) return pool_windows<Kind, T, true>(run);
  pool_windows<Kind, T, false>(run);
}

}  // namespace

const PoolLoops pool_loops = {PlaneInEachLane::lanes, pool<PlaneInEachLane, float>, pool<OnePlane<float>, float>,
                              pool<OnePlane<double>, double>};

}  // namespace weft::cpu::WEFT_ISA
