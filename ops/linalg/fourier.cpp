// Cooley and Tukey's stages as small matrix products, on signals [B, 2, n] whose real and imaginary parts lie apart.
#include <numbers>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/fourier.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

using std::int64_t;

/// The cosine and sine of numerator / denominator of a turn. Quarter turns are exact.
std::array<double, 2> unit_root(int64_t numerator, int64_t denominator) {
  const int64_t quarters = 4 * ((numerator % denominator + denominator) % denominator),
                quarter = quarters / denominator;
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(quarters % denominator) / static_cast<double>(denominator);
  const double c = std::cos(angle), s = std::sin(angle);
  return std::array<std::array<double, 2>, 4>{{{c, s}, {-s, c}, {-c, -s}, {s, -c}}}[quarter];
}

class Transformer {
 public:
  /// `sign` is the exponent's.
  Transformer(DType dtype, int sign) : dtype_(dtype), sign_(sign) {}

  Tensor operator()(const Tensor& z) const {
    const int64_t batch = z.size(0), n = z.size(2);
    if (n <= most_direct)
      return reshaped(matmul(reshaped(z, {batch, 2 * n}), transpose(dense_matrix(n, false))), z.shape());
    const int64_t radix = radix_of(n), rest = n / radix;
    if (radix == 1) return by_chirps(z);
    // Point j1 * rest + j2 goes to frequency k1 + radix * k2.
    const Tensor columns =
        reshaped(matmul(dense_matrix(radix, true), reshaped(z, {batch, 2 * radix, rest})), {batch, radix, 2, rest});
    const Tensor turned = times(columns, roots({radix, 2, rest}, n, [](int64_t k, int64_t j) { return k * j; }));
    const Tensor rows = (*this)(reshaped(turned, {batch * radix, 2, rest}));
    return reshaped(permute(reshaped(rows, {batch, radix, 2, rest}), {0, 2, 3, 1}), z.shape());
  }

 private:
  static constexpr int64_t most_direct = 32, usual_radix = 16, largest_radix = 128;

  /// 1 if every factor is large.
  static int64_t radix_of(int64_t n) {
    // A product is slow if what remains is less than a vector.
    for (int64_t radix = most_direct; n <= most_direct * most_direct && radix >= divide_up(n, most_direct); --radix) {
      if (n % radix == 0 && n / radix >= usual_radix) return radix;
    }
    for (int64_t radix = usual_radix; radix > 1; --radix) {
      if (n % radix == 0) return radix;
    }
    for (int64_t radix = usual_radix + 1; radix <= largest_radix; ++radix) {
      if (n % radix == 0) return radix;
    }
    return 1;
  }

  static Tensor times(const Tensor& a, const Tensor& b) {
    const auto real = [](const Tensor& z) { return slice(z, -2, 0, 1); };
    const auto imaginary = [](const Tensor& z) { return slice(z, -2, 1); };
    const Tensor signs = reshaped(2 * arange(2, a.dtype()) - 1, {2, 1});
    return a * real(b) + flip(a, -2) * (imaginary(b) * signs);
  }

  Tensor table(const std::vector<double>& entries, const Shape& shape) const {
    return visit_floating(dtype_,
                          [&]<class T>(T) { return from_data(std::vector<T>(entries.begin(), entries.end()), shape); });
  }

  /// [rows, 2, columns], with power(row, column) / period of a turn.
  Tensor roots(const Shape& shape, int64_t period, const auto& power) const {
    std::vector<double> entries(numel(shape));
    for (int64_t i = 0; i < shape[0]; ++i) {
      for (int64_t j = 0; j < shape[2]; ++j) {
        const auto [real, imaginary] = unit_root(sign_ * power(i, j), period);
        entries[2 * i * shape[2] + j] = real;
        entries[(2 * i + 1) * shape[2] + j] = imaginary;
      }
    }
    return table(entries, shape);
  }

  /// The whole transform [2 n, 2 n]. Its rows are ordered by frequency first, or else by part.
  Tensor dense_matrix(int64_t n, bool is_by_frequency) const {
    std::vector<double> entries(4 * n * n);
    for (int64_t k = 0; k < n; ++k) {
      double *real = &entries[2 * n * (is_by_frequency ? 2 * k : k)],
             *imaginary = real + 2 * n * (is_by_frequency ? 1 : n);
      for (int64_t j = 0; j < n; ++j) {
        const auto [c, s] = unit_root(sign_ * k * j, n);
        real[j] = imaginary[n + j] = c;
        imaginary[j] = s;
        real[n + j] = -s;
      }
    }
    return table(entries, {2 * n, 2 * n});
  }

  // Bluestein: since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution, which any longer one can make.
  Tensor by_chirps(const Tensor& z) const {
    const int64_t n = z.size(2), grain = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(n))) / 8;
    const int64_t longer = divide_up(2 * n - 1, 2 * grain) * 2 * grain;
    const auto square = [](int64_t, int64_t j) { return j * j; };
    const Transformer back(dtype_, -sign_);
    const Tensor chirp = roots({1, 2, n}, 2 * n, square), conjugate = back.roots({1, 2, n}, 2 * n, square);
    const Tensor kernel = concat({pad(conjugate, 0, longer - 2 * n + 1), flip(slice(conjugate, 2, 1), 2)}, 2);
    const Tensor spectrum = times((*this)(pad(times(z, chirp), 0, longer - n)), (*this)(kernel) / longer);
    return times(slice(back(spectrum), 2, 0, n), chirp);
  }

  DType dtype_;
  int sign_;
};

/// On [B, 2, n]. Its adjoint has the other sign.
struct Fourier final : Definition {
  explicit Fourier(int sign) : sign(sign) {}

  static Tensor of(const Tensor& z, int sign) {
    const Scoped exact(current_origin.rounds, false);
    return call(std::make_shared<Fourier>(sign), {z}, type_of(z));
  }
  std::string name() const override { return sign < 0 ? "fft" : "ifft"; }
  Tensor decompose(const Tensors& inputs) const override { return Transformer(inputs[0].dtype(), sign)(inputs[0]); }
  Tensor first_gradient(const Tensors&, const Tensor& cotangent) const override { return of(cotangent, -sign); }
  void add_options(Key& key) const override { key.add(sign); }
  bool is_linear() const override { return true; }
  bool is_per_sample() const override { return true; }

  int sign;
};

/// Of a complex tensor, or of a real one with a last axis of 1. Keeps the first `count` points. The inverse is scaled.
Tensor transformed_along(const Tensor& z, int axis, int sign, int64_t count) {
  const Shape shape = z.shape();
  const int64_t parts = shape[-1], outer = numel(part(shape, 0, axis)), n = shape[axis],
                inner = numel(part(shape, axis + 1)) / parts;
  Tensor signals = reshaped(permute(reshaped(z, {outer, n, inner, parts}), {0, 2, 3, 1}), {outer * inner, parts, n});
  if (parts == 1) signals = where(reshaped(arange(2, DType::i32), {2, 1}) < 1, signals, 0);
  const Tensor kept = reshaped(slice(Fourier::of(signals, sign), 2, 0, count), {outer, inner, 2, count});
  const Tensor result =
      reshaped(permute(kept, {0, 3, 1, 2}), with_size(with_size(shape, axis, count), z.rank() - 1, 2));
  return sign > 0 ? result / n : result;
}

void check_points(std::string_view op, int64_t n) {
  constexpr int64_t most_points = int64_t{1} << 26;
  if (n < 1 || n > most_points) fail(op, "expected 1 to {} points along an axis, got {}", most_points, n);
}

std::vector<int> checked_transform_axes(std::string_view op, const Shape& signal, const Axes& axes) {
  checked_axes(op, axes, rank_of(signal));
  if (axes.empty()) fail(op, "expected at least one axis, got none");
  std::vector<int> list;
  for (const int64_t axis : axes)
    check_points(op, signal[list.emplace_back(checked_axis(op, static_cast<int>(axis), rank_of(signal)))]);
  return list;
}

std::vector<int> checked_complex_axes(std::string_view op, const Tensor& z, const Axes& axes) {
  const Shape& shape = type_of(op, z).shape;
  if (shape.size() < 2 || shape[-1] != 2)
    fail(op, "expected [..., n, 2] with the real and imaginary parts last, got shape {}; only rfft takes real numbers",
         shape);
  return checked_transform_axes(op, part(shape, 0, rank_of(shape) - 1), axes);
}

Tensor transformed(Tensor z, std::span<const int> axes, int sign) {
  z = as_dtype(z, floating(z.dtype()));
  for (const int axis : axes) z = transformed_along(z, axis, sign, z.size(axis));
  return z;
}

}  // namespace

Tensor fft(const Tensor& z, const Axes& axes) {
  const OpScope scope("fft");
  return transformed(z, checked_complex_axes("fft", z, axes), -1);
}

Tensor ifft(const Tensor& z, const Axes& axes) {
  const OpScope scope("ifft");
  return transformed(z, checked_complex_axes("ifft", z, axes), 1);
}

Tensor rfft(const Tensor& x, const Axes& axes) {
  const OpScope scope("rfft");
  const std::vector<int> all = checked_transform_axes("rfft", type_of("rfft", x).shape, axes);
  check_room_for_axis("rfft", x.shape());
  const Tensor half =
      transformed_along(unsqueeze(as_floating("rfft", x), -1), all.back(), -1, x.size(all.back()) / 2 + 1);
  return transformed(half, std::span(all).first(all.size() - 1), -1);
}

// A frequency's mirror image adds as much to the real part as it does itself.
Tensor irfft(const Tensor& z, int64_t n, const Axes& axes) {
  const OpScope scope("irfft");
  const std::vector<int> all = checked_complex_axes("irfft", z, axes);
  check_points("irfft", n);
  const int axis = all.back();
  const Tensor half = transformed(slice(z, axis, 0, n / 2 + 1), std::span(all).first(all.size() - 1), 1);
  const Shape none = filled(z.rank() - axis, 0);
  const Tensor k = reshaped(arange(half.size(axis)), with_size(filled(z.rank() - axis, 1), 0, half.size(axis)));
  const Tensor weighted = where((k > 0) & not_equal(2 * k, n), 2 * half, half);
  return select(transformed_along(pad(weighted, none, with_size(none, 0, n - half.size(axis))), axis, 1, n), -1, 0);
}

}  // namespace weft
