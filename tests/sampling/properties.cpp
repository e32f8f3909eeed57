// Seeded random calls: the two forms agree, and the image gradient is the adjoint.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "sampling/forms.hpp"

using namespace weft;
using namespace weft::test;

namespace {

enum class Op { grid, flow, affine, homography };
using Sizes = std::vector<std::int64_t>;

template <class T>
T one_of(std::mt19937& random, std::initializer_list<T> choices) {
  return choices.begin()[between(random, 0, std::ssize(choices) - 1)];
}

/// A copy of an f32 tensor that touches an unreadable page, so that reading past that end crashes.
Tensor beside_guard_page(const Tensor& x, bool at_end) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::span<const float> values = x.data<float>();
  const std::size_t inner = (values.size_bytes() + page - 1) / page * page, total = inner + 2 * page;
  auto* block = static_cast<char*>(mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(mprotect(block + page, inner, PROT_READ | PROT_WRITE) == 0);
  auto* copy = reinterpret_cast<float*>(block + page + (at_end ? inner - values.size_bytes() : 0));
  std::ranges::copy(values, copy);
  return borrow(std::span(copy, values.size()), x.shape(),
                std::shared_ptr<void>(block, [total](void* start) { munmap(start, total); }));
}

/// The same values as a view, or in memory with nothing to spare.
Tensor disguised(std::mt19937& random, const Tensor& x) {
  const std::int64_t kind = between(random, 0, 4);
  if (kind > 1) return x.dtype() == DType::f32 ? beside_guard_page(x, kind > 2) : x;
  const Tensor stored = kind == 0 ? transpose(x, 0, -1) : stack({x, x}, -1);
  eval({stored});
  return kind == 0 ? transpose(detach(stored), 0, -1) : select(stored, -1, 1);
}

struct Call {
  Op op;
  SampleOptions options;
  Sizes in, out;
  Tensor image, positions;

  auto sampler(Impl impl) const {
    return [this, impl](const Tensor& x, const Tensor& p) {
      SampleOptions chosen = options;
      chosen.impl = impl;
      if (op == Op::grid) return grid_sample(x, p, chosen);
      return op == Op::flow ? flow_sample(x, p, chosen) : affine_sample(x, p, out, chosen);
    };
  }
};

Shape around(std::int64_t batch, std::int64_t channels, Sizes size, Layout layout) {
  size.insert(layout == Layout::channels_first ? size.begin() : size.end(), channels);
  size.insert(size.begin(), batch);
  return size;
}

/// Large calls are cut into several tasks and chunks.
Call draw_call(std::mt19937& random, bool is_large) {
  Call call;
  const int rank = static_cast<int>(between(random, 1, 3));
  call.op = one_of(random, {Op::grid, Op::grid, Op::flow, Op::flow, Op::affine, Op::homography});
  SampleOptions& options = call.options;
  options.mode = one_of(random, {Mode::nearest, Mode::linear, Mode::linear, Mode::cubic, Mode::bspline});
  if (is_large && rank == 3 && options.mode >= Mode::cubic && between(random, 0, 2) > 0) options.mode = Mode::linear;
  options.padding = all_paddings[between(random, 0, 3)];
  options.fill = one_of(random, {0.0, 0.75});
  options.align_corners = one_of(random, {false, true});
  options.coords = one_of(random, {Coords::normalized, Coords::pixel});
  options.layout = one_of(random, {Layout::channels_first, Layout::channels_first, Layout::channels_last});
  for (int a = 0; a < rank; ++a) {
    const std::int64_t large = rank == 1 ? 40000 : rank == 2 ? 180 : 30;
    call.in.push_back(is_large ? large + between(random, 0, 9) : one_of(random, {1, 2, 3, 4, 5, 9, 17, 30}));
    call.out.push_back(is_large ? large + between(random, 0, 9) : one_of(random, {1, 2, 3, 5}));
  }
  if (!is_large)
    call.out.back() = one_of(random, {1, 3, 7, 8, 9, 15, 16, 17, 33, rank < 3 ? 255 : 4, rank < 3 ? 257 : 31});

  const std::int64_t batch = between(random, 1, is_large ? 2 : 3),
                     sets = one_of<std::int64_t>(random, {1, batch, batch});
  const std::int64_t channels =
      is_large ? between(random, 1, rank == 3 ? 2 : 5) : one_of(random, {1, 1, 2, 3, 5, 16, 19});
  const DType image_dtype = one_of(random, {DType::f32, DType::f32, DType::f32, DType::f32, DType::f64, DType::u8});
  const DType dtype = one_of(random, {DType::f32, DType::f32, DType::f32, DType::f32, DType::f64});
  const Shape shape = around(one_of<std::int64_t>(random, {1, batch, batch}), channels, call.in, options.layout);
  call.image = uniform(random, shape, image_dtype, 0, image_dtype == DType::u8 ? 255 : 1);

  const double spread = one_of(random, {0.3, 1.2, 4.0});
  if (call.op == Op::flow) {
    call.positions = uniform(random, around(sets, rank, call.out, options.layout), dtype, -2 * spread, 2 * spread);
  } else if (call.op == Op::grid) {
    call.positions = uniform(random, around(sets, rank, call.out, Layout::channels_last), dtype, -spread, spread);
    const Sizes x_first(call.in.rbegin(), call.in.rend());
    if (options.coords == Coords::pixel) call.positions = (call.positions + 1) * from_data(x_first, {rank}) / 2;
  } else {
    const int rows = call.op == Op::affine ? rank : rank + 1;
    // A small last row keeps the horizon out of the picture.
    const double tilt = options.coords == Coords::pixel ? 0.02 / static_cast<double>(std::ranges::max(call.out)) : 0.02;
    const Tensor scale = cast(where(unsqueeze(arange(rows) < rank, 1), 0.25, tilt), dtype);
    call.positions =
        eye(rows, rank + 1, dtype) + scale * uniform(random, {sets, rows, rank + 1}, dtype, -spread, spread);
  }
  // Centres and ties, and now and then a NaN.
  if (between(random, 0, 3) == 0) call.positions = round(call.positions * 4) / 4;
  if (call.op <= Op::flow && between(random, 0, 3) == 0) {
    call.positions = mask_fill(call.positions, uniform(random, call.positions.shape()) > 0.95, not_a_number);
  }
  call.image = disguised(random, call.image);
  call.positions = disguised(random, call.positions);
  return call;
}

Tensors run(const Call& call, Impl impl, const Tensor& cotangent) {
  if (call.image.dtype() != DType::u8)
    return with_gradients(call.sampler(impl), call.image, call.positions, &cotangent);
  const Tensor positions = track(call.positions), result = call.sampler(impl)(call.image, positions);
  if (call.options.mode == Mode::nearest) return {result};
  return {result, vjp(result, {positions}, cotangent)[0]};
}

/// A position gradient's terms may cancel to 0, so its rounding error goes by their size and not by its own.
double largest_term(const Call& call) {
  const double pixel = call.image.dtype() == DType::u8 ? 255 : 1;
  if (call.op == Op::flow) return pixel;
  if (call.options.coords == Coords::normalized) return pixel * static_cast<double>(std::ranges::max(call.in));
  const auto farthest = static_cast<double>(std::ranges::max(call.out));
  return pixel * (call.op == Op::grid ? 1 : call.op == Op::affine ? farthest : farthest * farthest);
}

void check_call(int seed, bool is_large) {
  std::mt19937 random(seed);
  const Call call = draw_call(random, is_large);
  const SampleOptions& options = call.options;
  CAPTURE(seed, call.op, options.mode, options.padding, options.align_corners, options.coords, options.layout);
  CAPTURE(call.image.shape(), call.image.dtype(), call.positions.shape(), call.positions.dtype());
  const Tensor result = call.sampler(Impl::fused)(call.image, call.positions);
  const Tensor cotangent = disguised(random, uniform(random, result.shape(), result.dtype(), 0, 1));
  const Tensors fused = run(call, Impl::fused, cotangent), composed = run(call, Impl::composed, cotangent);
  const bool is_double = call.image.dtype() == DType::f64 && call.positions.dtype() == DType::f64;
  const double tolerance = is_double ? 1e-9 : 1e-4;
  check_close(fused[0], composed[0], options.mode == Mode::nearest ? 0 : tolerance / 10);
  for (std::size_t i = 1; i < fused.size(); ++i) {
    CAPTURE(i);
    check_close(fused[i], composed[i], tolerance, i + 1 == fused.size() ? largest_term(call) : 0);
  }
  if (fused.size() < 3) return;

  const Tensor offset = call.sampler(Impl::fused)(zeros(call.image.shape(), call.image.dtype()), call.positions);
  const auto dot = [](const Tensor& a, const Tensor& b) {
    return sum(cast(mask_fill(a, is_nan(a), 0), DType::f64) * b);
  };
  check_close(dot(fused[0] - offset, cotangent), dot(fused[1], call.image), tolerance);
  if (!is_large) return;

  for (const int threads : {1, 3, 2}) {
    set_num_threads(threads);
    const Tensors again = run(call, Impl::fused, cotangent);
    for (std::size_t i = 0; i < fused.size(); ++i) check_close(again[i], fused[i]);
  }
}

}  // namespace

TEST_CASE("random calls agree in both forms and are adjoint to their gradients") {
  for (int seed = 0; seed < 400; ++seed) check_call(seed, false);
}

TEST_CASE("so do large ones, with the same bits for any thread count") {
  for (int seed = 1000; seed < 1030; ++seed) check_call(seed, true);
}

TEST_CASE("affine_grid agrees in both forms, bit for bit") {
  std::mt19937 random(3);
  for (const Shape& size :
       {Shape{70001}, Shape{2, 40000}, Shape{301, 1}, Shape{131, 257}, Shape{3, 5, 7}, Shape{40, 1, 900}}) {
    for (int variant = 0; variant < 8; ++variant) {
      CAPTURE(size, variant);
      const auto rank = static_cast<std::int64_t>(size.size()), rows = rank + variant % 2;
      const Tensor theta =
          track(uniform(random, {2, rows, rank + 1}, variant / 2 % 2 ? DType::f32 : DType::f64, 0.1, 0.3) +
                eye(rows, rank + 1));
      AffineGridOptions options{.align_corners = variant > 3,
                                .coords = one_of(random, {Coords::normalized, Coords::pixel})};
      options.impl = Impl::fused;
      const Tensor fused = affine_grid(theta, size, options);
      options.impl = Impl::composed;
      const Tensor composed = affine_grid(theta, size, options);
      const Tensor cotangent = uniform(random, fused.shape(), fused.dtype(), 0, 1);
      check_close(fused, composed);
      check_close(vjp(fused, {theta}, cotangent)[0], vjp(composed, {theta}, cotangent)[0], 1e-5);
    }
  }
}
