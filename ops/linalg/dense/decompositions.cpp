// qr, lstsq, eigh and svd. Each kernel writes its factors end to end, so a factor that is not used has a cotangent of
// zeros. chain_divide keeps those zeros where the values repeat.
#include <weft/creation.hpp>
#include <weft/linalg.hpp>

#include "ops/linalg/dense/matrix_op.hpp"

namespace weft {

using namespace detail;

namespace {

constexpr const char* divergence_complaint = "expected the iteration to converge, got a matrix for which it does not";

/// Entry (i, j) is values[j] + sign * values[i], and 1 on the diagonal.
Tensor paired(const Tensor& values, double sign) {
  const std::int64_t n = values.size(-1);
  return where(eye(n, n, DType::boolean), 1,
               unsqueeze(values, 1) + constant(sign, values.dtype()) * unsqueeze(values, 2));
}

/// Divides by the gaps between the values. Where one is lost to rounding, and a vector of that pair `is_used`, the
/// quotient could be anything, so it is NaN.
Tensor over_gaps(const Tensor& turns, const Tensor& values, const Tensor& is_used) {
  const std::int64_t n = values.size(-1);
  const double rounding = values.dtype() == DType::f32 ? 0x1p-20 : 0x1p-49;
  const Tensor gaps = paired(values, -1),
               is_lost = (abs(gaps) <= rounding * abs(unsqueeze(values, 1))) & !eye(n, n, DType::boolean);
  return chain_divide(turns, gaps) * where(is_lost & (is_used | transpose(is_used)), constant(NAN, values.dtype()), 1);
}

Tensor minus_transpose(const Tensor& x) { return x - transpose(x); }

struct QrRule {
  static constexpr const char* op = "qr";

  static Qr unpacked(const Tensor& all, const Tensor& a, const Shape& batch) {
    const std::int64_t m = a.size(-2), n = a.size(-1), k = std::min(m, n);
    return {factor_at(all, 0, batch, {m, k}), factor_at(all, m * k, batch, {k, n})};
  }
  static Shape shape(const Tensors& in) {
    return (in[0].size(1) + in[0].size(2)) * std::min(in[0].size(1), in[0].size(2));
  }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    dense::Reflections<T>::qr(m.rows(), m.columns(), m.in[0], m.out);
    return nullptr;
  }
  // The columns of a wide matrix beyond its square only pass through q.
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    const Tensor& a = in[0];
    const auto [q, r] = unpacked(on_matrices(*this, in), a, a.size(0));
    auto [for_q, for_r] = unpacked(cotangent, a, a.size(0));
    const std::int64_t k = q.size(2);
    const Tensor square = slice(r, 2, 0, k), for_rest = slice(for_r, 2, k);
    if (for_rest.size(2) > 0) for_q += matmul(slice(a, 2, k), transpose(for_rest));
    const Tensor m = matmul(square, transpose(slice(for_r, 2, 0, k))) - matmul(transpose(for_q), q);
    const Tensor for_square =
        solve_triangular(transpose(square), for_q + matmul(q, tril(m) + transpose(tril(m, -1))), false, false);
    return {concat({for_square, matmul(q, for_rest)}, 2)};
  }
};

/// Inputs (a, b).
struct LeastSquares {
  static constexpr const char* op = "lstsq";

  static Shape shape(const Tensors& in) { return {in[0].size(2), in[1].size(2)}; }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    dense::Reflections<T>::lstsq(m.rows(), m.columns(), m.columns(1), m.in[0], m.in[1], m.out);
    return nullptr;
  }
  // The derivative of the pseudo-inverse at constant rank.
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    const Tensor &a = in[0], turned = transpose(a), x = on_matrices(*this, in);
    const Tensor both = on_matrices(*this, {turned, concat({cotangent, x}, 2)});
    const Tensor for_b = slice(both, 2, 0, x.size(2)), back = slice(both, 2, x.size(2));
    return {matmul(in[1] - matmul(a, x), transpose(on_matrices(*this, {a, for_b}))) - matmul(for_b, transpose(x)) +
                matmul(back, transpose(cotangent - matmul(turned, for_b))),
            for_b};
  }
};

struct EighRule {
  static constexpr const char* op = "eigh";

  static Eigh unpacked(const Tensor& all, const Tensor& a, const Shape& batch) {
    const std::int64_t n = a.size(-1);
    return {factor_at(all, 0, batch, n), factor_at(all, n, batch, {n, n})};
  }
  static Shape shape(const Tensors& in) { return in[0].size(1) * (in[0].size(1) + 1); }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    return dense::Spectra<T>::eigh(m.rows(), m.in[0], m.out) ? nullptr : divergence_complaint;
  }
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    const auto [values, vectors] = unpacked(on_matrices(*this, in), in[0], in[0].size(0));
    const auto [for_values, for_vectors] = unpacked(cotangent, in[0], in[0].size(0));
    const Tensor turns =
        over_gaps(0.5 * minus_transpose(matmul(transpose(vectors), for_vectors)), values, any(for_vectors, 1, true));
    return {matmul(matmul(vectors, diag_embed(for_values) + turns), transpose(vectors))};
  }
};

struct SvdRule {
  static constexpr const char* op = "svd";

  static Svd unpacked(const Tensor& all, const Tensor& a, const Shape& batch) {
    const std::int64_t m = a.size(-2), n = a.size(-1), k = std::min(m, n);
    return {factor_at(all, 0, batch, {m, k}), factor_at(all, m * k, batch, k),
            factor_at(all, (m + 1) * k, batch, {k, n})};
  }
  static Shape shape(const Tensors& in) {
    return (in[0].size(1) + 1 + in[0].size(2)) * std::min(in[0].size(1), in[0].size(2));
  }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    return dense::Spectra<T>::svd(m.rows(), m.columns(), m.in[0], m.out) ? nullptr : divergence_complaint;
  }
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    const Tensor& a = in[0];
    const auto [u, s, vh] = unpacked(on_matrices(*this, in), a, a.size(0));
    const auto [for_u, for_s, for_vh] = unpacked(cotangent, a, a.size(0));
    const Tensor in_u = matmul(transpose(u), for_u), in_v = matmul(vh, transpose(for_vh));
    const Tensor left = 0.5 * minus_transpose(in_u), right = 0.5 * minus_transpose(in_v);
    Tensor before_vh = matmul(u, diag_embed(for_s) +
                                     over_gaps(left + right, s, any(for_u, 1, true) | any(transpose(for_vh), 1, true)) +
                                     chain_divide(left - right, paired(s, 1)));
    if (a.size(1) > a.size(2)) before_vh += chain_divide(for_u - matmul(u, in_u), unsqueeze(s, 1));
    Tensor gradient = matmul(before_vh, vh);
    if (a.size(2) > a.size(1))
      gradient += matmul(u, chain_divide(for_vh - matmul(transpose(in_v), vh), unsqueeze(s, 2)));
    return {gradient};
  }
};

}  // namespace

Qr qr(const Tensor& a) {
  const OpScope scope(QrRule::op);
  const Shape batch = batch_of(QrRule::op, a, most_direct_work);
  return QrRule::unpacked(on_matrices(QrRule{}, {as_batch(a)}), a, batch);
}

Tensor lstsq(const Tensor& a, const Tensor& b) {
  const OpScope scope(LeastSquares::op);
  batch_of(LeastSquares::op, a, most_iterative_work);
  return solved_by(LeastSquares::op, a, b, [](const Tensor& matrices, const Tensor& sides) {
    return on_matrices(LeastSquares{}, {matrices, sides});
  });
}

Eigh eigh(const Tensor& a) {
  const OpScope scope(EighRule::op);
  const Shape batch = batch_of_squares(EighRule::op, a, most_iterative_work);
  return EighRule::unpacked(on_matrices(EighRule{}, {as_batch(a)}), a, batch);
}

Svd svd(const Tensor& a) {
  const OpScope scope(SvdRule::op);
  const Shape batch = batch_of(SvdRule::op, a, most_iterative_work);
  return SvdRule::unpacked(on_matrices(SvdRule{}, {as_batch(a)}), a, batch);
}

}  // namespace weft
