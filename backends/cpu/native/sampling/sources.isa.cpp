// Coordinates from a grid, theta or flow, and their gradients back. `Given` is the positions' type and `Real` the
// working one. The loops are plain, for the compiler to vectorise; theta's rows round as affine_coordinates does.
#include <cstring>

#include "backends/cpu/native/sampling/columns.hpp"

namespace weft::cpu::WEFT_ISA {
namespace sampling {
namespace {

int whole_vectors(int count) { return (count + widest_vector - 1) & -widest_vector; }

template <class T>
T base_point(const Source& source, int axis, std::int64_t index) {
  const auto i = static_cast<T>(index);
  const std::int64_t n = source.size[axis];
  if (!source.is_normalized || (source.align_corners && n == 1)) return i;
  return source.align_corners ? 2 * i / static_cast<T>(n - 1) - 1 : (2 * i + 1) / static_cast<T>(n) - 1;
}

template <class T>
[[gnu::noinline]] void write_base_points(const Source& source, std::int64_t first, std::int64_t count, void* points) {
  for (std::int64_t i = 0; i < count; ++i) static_cast<T*>(points)[i] = base_point<T>(source, 0, first + i);
}

template <class Given, class Real>
void base_points(const Source& source, std::int64_t first, std::int64_t count, void* points) {
  (source.kind == PositionSource::flow ? write_base_points<Real> : write_base_points<Given>)(source, first, count,
                                                                                             points);
}

/// Row by row, in whole vectors: each row overwrites what the one before wrote past its end.
template <class T, int Rank>
void fill_base(const Source& source, Tile& tile) {
  auto* base = columns_of<T>(tile.base);
  const std::int64_t width = source.size[0], row = tile.first / width;
  std::int64_t x = tile.first - row * width, z = Rank == 3 ? row / source.size[1] : 0, y = row - z * source.size[1];
  const int end = whole_vectors(tile.count);
  for (int at = 0; at < end; x = 0) {
    const auto run = static_cast<int>(smaller<std::int64_t>(width - x, end - at));
    const T outer[] = {0, Rank > 1 ? base_point<T>(source, 1, y) : 0, Rank > 2 ? base_point<T>(source, 2, z) : 0};
    const auto* kept = static_cast<const T*>(source.base_points);
    if (kept == nullptr) write_base_points<T>(source, x, run, base[0] + at);
    for (int i = 0; i < run; i += widest_vector) {
      if (kept != nullptr) std::memcpy(base[0] + at + i, kept + x + i, widest_vector * sizeof(T));
      for (int a = 1; a < Rank; ++a) {
        for (int lane = 0; lane < widest_vector; ++lane) (base[a] + at + i)[lane] = outer[a];
      }
    }
    at += run;
    if (++y == source.size[1]) y = 0, ++z;
  }
}

template <int Rank, class From, class To>
void deinterleave(const From* __restrict grid, int count, To (*__restrict columns)[column_length]) {
  for (std::int64_t i = 0; i < count; ++i) {
    for (int a = 0; a < Rank; ++a) columns[a][i] = grid[i * Rank + a];
  }
}

template <class Given, class Real>
[[gnu::noinline]] void deinterleave(const void* grid, int rank, int count, Columns& columns) {
  with_rank(rank,
            [&]<int Rank> { deinterleave<Rank>(static_cast<const Given*>(grid), count, columns_of<Real>(columns)); });
}

template <int Rank, class From, class To>
void interleave(const From (*__restrict columns)[column_length], int count, To* __restrict grid) {
  for (std::int64_t i = 0; i < count; ++i) {
    for (int a = 0; a < Rank; ++a) grid[i * Rank + a] = static_cast<To>(columns[a][i]);
  }
}

template <class Given, class Real>
[[gnu::noinline]] void interleave(const Columns& columns, int rank, int count, void* grid) {
  with_rank(rank, [&]<int Rank> { interleave<Rank>(columns_of<Real>(columns), count, static_cast<Given*>(grid)); });
}

template <int Rank, class T>
T row_value(const T* row, const T (*base)[column_length], int i) {
  T total = row[0] * base[0][i];
  for (int a = 1; a < Rank; ++a) total += row[a] * base[a][i];
  return total + row[Rank];
}

template <class Given, class Real, int Rank>
void read_theta(const Source& source, const Given* __restrict theta, Tile& tile) {
  fill_base<Given, Rank>(source, tile);
  const auto* base = columns_of<Given>(tile.base);
  auto* coordinates = columns_of<Real>(tile.coordinates);
  const int end = whole_vectors(tile.count);
  if (source.is_homography) {
    for (int i = 0; i < end; ++i) {
      const Given w = row_value<Rank>(theta + Rank * (Rank + 1), base, i);
      for (int a = 0; a < Rank; ++a) {
        const Given u = row_value<Rank>(theta + a * (Rank + 1), base, i);
        coordinates[a][i] = (((u == 0) & (w == 0)) ? 1 : u) / w;
      }
    }
  } else {
    for (int i = 0; i < end; ++i) {
      for (int a = 0; a < Rank; ++a) coordinates[a][i] = row_value<Rank>(theta + a * (Rank + 1), base, i);
    }
  }
}

template <class Given, class Real>
void read_flow(const Source& source, const Given* __restrict flow, Tile& tile) {
  with_rank(source.rank, [&]<int Rank> { fill_base<Real, Rank>(source, tile); });
  const int count = tile.count;
  if (!source.is_planar)
    return deinterleave<Given, Real>(flow + tile.first * source.rank, source.rank, count, tile.coordinates);
  for (int a = 0; a < source.rank; ++a) {
    const Given* component = flow + a * source.samples + tile.first;
    Real* coordinates = columns_of<Real>(tile.coordinates)[a];
    for (int i = 0; i < count; ++i) coordinates[i] = component[i];
  }
}

template <class Real>
void repeat_last(Real* column, int count) {
  const Real last = column[count - 1];
  for (int lane = 0; lane < widest_vector; ++lane) column[count + lane] = last;
}

template <class Given, class Real>
void read(const Source& source, const void* positions, Tile& tile) {
  const auto* given = static_cast<const Given*>(positions);
  if (source.kind == PositionSource::grid) {
    deinterleave<Given, Real>(given + tile.first * source.rank, source.rank, tile.count, tile.coordinates);
  } else if (source.kind == PositionSource::flow) {
    read_flow<Given, Real>(source, given, tile);
  } else {
    with_rank(source.rank, [&]<int Rank> { read_theta<Given, Real, Rank>(source, given, tile); });
  }
  for (int a = 0; a < source.rank; ++a) {
    const std::int64_t next = tile.first + tile.count;
    tile.upcoming[a] = source.kind == PositionSource::affine ? given
                       : source.is_planar                    ? given + a * source.samples + next
                                                             : given + next * source.rank + a * tile.count;
    repeat_last(columns_of<Real>(tile.coordinates)[a], tile.count);
    if (source.kind == PositionSource::flow) repeat_last(columns_of<Real>(tile.base)[a], tile.count);
  }
}

template <class Given, class Real>
void write_gradient(const Source& source, const Tile& tile, void* gradient) {
  auto* given = static_cast<Given*>(gradient);
  const int count = tile.count;
  if (!source.is_planar) {
    return interleave<Given, Real>(tile.gradient, source.rank, count, given + tile.first * source.rank);
  }
  for (int a = 0; a < source.rank; ++a) {
    Given* __restrict component = given + a * source.samples + tile.first;
    for (int i = 0; i < count; ++i) component[i] = static_cast<Given>(columns_of<Real>(tile.gradient)[a][i]);
  }
}

/// Adds the sums over the tile of `gradient` times each base column, and of itself.
template <int Rank, class Given, class Real>
[[gnu::noinline]] void add_moments(Real* gradient, const Given (*base)[column_length], int count, double* sums) {
  for (int lane = 0; lane < widest_vector; ++lane) gradient[count + lane] = 0;
  Real lanes[Rank + 1][widest_vector] = {};
  for (std::int64_t i = 0; i < count; i += widest_vector) {
#pragma GCC unroll 1  // Left whole, this is the loop that gets vectorised.
    for (int lane = 0; lane < widest_vector; ++lane) {
      for (int a = 0; a < Rank; ++a) lanes[a][lane] += gradient[i + lane] * base[a][i + lane];
      lanes[Rank][lane] += gradient[i + lane];
    }
  }
  for (int a = 0; a <= Rank; ++a) {
    Real quarters[4];
    for (int i = 0; i < 4; ++i) quarters[i] = (lanes[a][i] + lanes[a][i + 4]) + (lanes[a][i + 8] + lanes[a][i + 12]);
    sums[a] += (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  }
}

template <class Given, class Real>
void add_theta_gradient(const Source& source, const void* theta, Tile& tile, double* sums) {
  with_rank(source.rank, [&]<int Rank> {
    const auto* base = columns_of<Given>(tile.base);
    auto* gradient = columns_of<Real>(tile.gradient);
    if (source.is_homography) {
      const Given* __restrict last_row = static_cast<const Given*>(theta) + Rank * (Rank + 1);
      Real of_divisor[column_length];
      for (int i = 0, end = whole_vectors(tile.count); i < end; ++i) {
        const Real w = row_value<Rank>(last_row, base, i);
        of_divisor[i] = 0;
        for (int a = 0; a < Rank; ++a) {
          const Real quotient = columns_of<Real>(tile.coordinates)[a][i];
          const bool is_finite = __builtin_isfinite(quotient);
          gradient[a][i] = is_finite ? gradient[a][i] / w : 0;
          of_divisor[i] -= is_finite ? gradient[a][i] * quotient : 0;
        }
      }
      add_moments<Rank>(of_divisor, base, tile.count, sums + Rank * (Rank + 1));
    }
    for (int a = 0; a < Rank; ++a) add_moments<Rank>(gradient[a], base, tile.count, sums + a * (Rank + 1));
  });
}

template <class Real>
void find_ranges(const Source& source, const Tile& tile, int axis, Range* ranges) {
  constexpr auto infinity = static_cast<Real>(__builtin_inf());
  const Real* coordinates = columns_of<Real>(tile.coordinates)[axis];
  Real moved[tile_samples];
  if (source.kind == PositionSource::flow) {
    for (int i = 0, end = whole_vectors(tile.count); i < end; ++i)
      moved[i] = columns_of<Real>(tile.base)[axis][i] + coordinates[i];
    coordinates = moved;
  }
  for (int first = 0; first < tile.count; first += strip_samples) {
    Real low[widest_vector], high[widest_vector];
    for (int lane = 0; lane < widest_vector; ++lane) low[lane] = infinity, high[lane] = -infinity;
    for (int i = first; i < smaller(first + strip_samples, tile.count); i += widest_vector) {
#pragma GCC unroll 1
      for (int lane = 0; lane < widest_vector; ++lane) {
        const Real value = coordinates[i + lane];
        low[lane] = value < low[lane] ? value : low[lane];
        high[lane] = value > high[lane] ? value : high[lane];
      }
    }
#pragma GCC unroll 4
    for (int half = widest_vector / 2; half > 0; half /= 2) {
#pragma GCC unroll 1
      for (int lane = 0; lane < half; ++lane) {
        low[lane] = smaller(low[lane], low[lane + half]);
        high[lane] = high[lane + half] > high[lane] ? high[lane + half] : high[lane];
      }
    }
    *ranges++ = {low[0], high[0]};
  }
}

template <class Given, class Real>
constexpr SourceLoops loops = {base_points<Given, Real>,
                               read<Given, Real>,
                               write_gradient<Given, Real>,
                               add_theta_gradient<Given, Real>,
                               interleave<Given, Real>,
                               deinterleave<Given, Real>,
                               find_ranges<Real>};

}  // namespace
}  // namespace sampling

const sample::SourceTable sample_sources = {sampling::loops<float, float>, sampling::loops<double, double>,
                                            sampling::loops<float, double>};

}  // namespace weft::cpu::WEFT_ISA
