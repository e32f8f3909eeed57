// Square systems: solve, inverse, the determinants, solve_triangular and cholesky.
#include <weft/creation.hpp>
#include <weft/linalg.hpp>

#include "ops/linalg/dense/matrix_op.hpp"
#include "ops/linalg/elimination.hpp"

namespace weft {

using namespace detail;

namespace {

using dense::Systems;

Tensor identity_for(const Tensor& a) { return unsqueeze(eye(a.size(-1), a.size(-1), a.dtype()), 0); }

/// Inputs (a).
struct Factorisation {
  const char* op;
  bool refuses_singular;

  void add_options(Key& key) const { key.add(refuses_singular); }
  static Shape shape(const Tensors& inputs) { return dense::LuLayout(inputs[0].size(1)).size; }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    Systems<T>::factorise(m.rows(), m.in[0], m.out);
    return refuses_singular && Systems<T>::is_singular(m.rows(), m.in[0], m.out) ? singular_complaint : nullptr;
  }
};

Tensor factors_of(const char* op, const Tensor& a, bool refuses_singular) {
  return on_matrices(Factorisation{op, refuses_singular}, {make_leaf(a, false)});
}

/// For the solution x of a system, from the gradient for its right side.
Tensor gradient_for_matrix(const Tensor& x, const Tensor& for_b, bool is_transposed) {
  return -(is_transposed ? matmul(x, transpose(for_b)) : matmul(for_b, transpose(x)));
}

/// Inputs (a, b, a's factors). Only the gradient needs a.
struct Solution {
  const char* op;
  bool is_transposed = false;

  void add_options(Key& key) const { key.add(is_transposed); }
  static Shape shape(const Tensors& inputs) { return part(inputs[1].shape(), 1); }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    Systems<T>::solve(m.rows(), m.columns(1), is_transposed, m.in[2], m.in[1], m.out);
    return nullptr;
  }
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    const Tensor x = on_matrices(*this, in),
                 for_b = on_matrices(Solution{op, !is_transposed}, {in[0], cotangent, in[2]});
    return {gradient_for_matrix(x, for_b, is_transposed), for_b};
  }
};

/// Inputs (a, b).
struct TriangularSolution {
  const char* op;
  dense::Triangle triangle;

  void add_options(Key& key) const { key.add(triangle.is_upper, triangle.has_unit_diagonal, triangle.is_transposed); }
  static Shape shape(const Tensors& inputs) { return part(inputs[1].shape(), 1); }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    Systems<T>::solve_triangular(m.rows(), m.columns(1), triangle, m.in[0], m.in[1], m.out);
    return nullptr;
  }
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    const auto [is_upper, is_unit, is_transposed] = triangle;
    const Tensor x = on_matrices(*this, in),
                 for_b = on_matrices(TriangularSolution{op, {is_upper, is_unit, !is_transposed}}, {in[0], cotangent});
    const Tensor for_a = gradient_for_matrix(x, for_b, is_transposed);
    return {is_upper ? triu(for_a, is_unit ? 1 : 0) : tril(for_a, is_unit ? -1 : 0), for_b};
  }
};

struct Cholesky {
  static constexpr const char* op = "cholesky";

  static Shape shape(const Tensors& inputs) { return part(inputs[0].shape(), 1); }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    return Systems<T>::cholesky(m.rows(), m.in[0], m.out) ? nullptr
                                                          : "expected a positive definite matrix, got one that is not";
  }
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    const Tensor lower = on_matrices(*this, in), half = tril(matmul(transpose(lower), tril(cotangent)));
    const auto divided = [&](const Tensor& x) {
      return on_matrices(TriangularSolution{op, {.is_transposed = true}}, {lower, x});
    };
    return {divided(transpose(divided(0.5 * (half + transpose(tril(half, -1))))))};
  }
};

/// Inputs (a, a's factors). Gives U and V of Systems::repair, and a row that is 1 if they exist.
struct Repair {
  static constexpr const char* op = "det";

  static Shape shape(const Tensors& inputs) { return {2 * dense::repairs + 1, inputs[0].size(1)}; }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    const std::int64_t n = m.rows(), count = dense::repairs * n;
    std::fill_n(m.out + 2 * count, n, static_cast<T>(Systems<T>::repair(n, m.in[0], m.in[1], m.out, m.out + count)));
    return nullptr;
  }
};

Tensor cofactors_of(const Tensor& a, const Tensor& factors);

/// Inputs (a, a's factors). Gives [B, 1, 1].
struct Determinant {
  const char* op;
  bool is_logarithm;

  void add_options(Key& key) const { key.add(is_logarithm); }
  static Shape shape(const Tensors&) { return {1, 1}; }
  template <class T>
  const char* run(const Matrices<T>& m) const {
    const dense::LuLayout layout(m.rows());
    *m.out = m.in[1][is_logarithm ? layout.logarithm : layout.determinant];
    return nullptr;
  }
  Tensors backward(const Tensors& in, const Tensor& cotangent) const {
    return {chain_multiply(cotangent, is_logarithm
                                          ? on_matrices(Solution{op, true}, {in[0], identity_for(in[0]), in[1]})
                                          : cofactors_of(in[0], in[1]))};
  }
};

// For any constant U and V, det(a) = det(m) det(s), with m = a + U^T V and s = I - V m^-1 U^T. That m is regular, and s
// is 3 x 3, so that its cofactors divide by nothing. If no m is regular, the first three derivatives are 0.
Tensor cofactors_of(const Tensor& a, const Tensor& factors) {
  const Tensor repair = on_matrices(Repair{}, {make_leaf(a, false), factors});
  const Tensor u = slice(repair, 1, 0, dense::repairs), v = slice(repair, 1, dense::repairs, -1),
               is_repaired = slice(repair, 1, -1) > 0;
  const Tensor m = where(is_repaired, a + matmul(transpose(u), v), identity_for(a)), own = factors_of("det", m, false);
  const Tensor inverted = on_matrices(Solution{"det", true}, {m, identity_for(a), own}),
               left = matmul(inverted, transpose(v));
  const Tensor s = eye(3, 3, a.dtype()) - transpose(matmul(u, left));
  const auto shifted = [&](int down, int across) { return roll(s, {-down, -across}, {1, 2}); };
  const Tensor minors = shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1);
  const Tensor sum_of_both =
      sum(slice(s * minors, 1, 0, 1), 2, true) * inverted + matmul(left, matmul(minors, matmul(u, inverted)));
  return where(is_repaired, on_matrices(Determinant{"det", false}, {m, own}) * sum_of_both, 0);
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
  static constexpr auto op = "solve";
  const OpScope scope(op);
  batch_of_squares(op, a, most_direct_work);
  return solved_by(op, a, b, [](const Tensor& matrices, const Tensor& sides) {
    if (matrices.size(1) > largest_unrolled)
      return on_matrices(Solution{op}, {matrices, sides, factors_of(op, matrices, true)});
    const std::int64_t batch = matrices.size(0) == 1 ? sides.size(0) : matrices.size(0);
    const auto spread = [&](const Tensor& x) { return broadcast_to(x, with_size(x.shape(), 0, batch)); };
    return unrolled_solution(spread(matrices), spread(sides));
  });
}

Tensor inverse(const Tensor& a) {
  constexpr auto op = "inverse";
  const OpScope scope(op);
  batch_of_squares(op, a, most_direct_work);
  const Tensor all = as_batch(a);
  const Tensor inverses = a.size(-1) > largest_unrolled
                              ? on_matrices(Solution{op}, {all, identity_for(all), factors_of(op, all, true)})
                              : unrolled_inverse(all);
  return distinct_from(a, reshaped(inverses, a.shape()));
}

Tensor det(const Tensor& a) {
  constexpr auto op = "det";
  const OpScope scope(op);
  const Shape batch = batch_of_squares(op, a, most_direct_work);
  const Tensor all = as_batch(a);
  if (a.numel() == 0) return ones(batch, all.dtype());
  return reshaped(a.size(-1) > largest_unrolled ? on_matrices(Determinant{op, false}, {all, factors_of(op, all, false)})
                                                : unrolled_determinant(all),
                  batch);
}

Slogdet slogdet(const Tensor& a) {
  constexpr auto op = "slogdet";
  const OpScope scope(op);
  const Shape batch = batch_of_squares(op, a, most_direct_work);
  const Tensor all = as_batch(a);
  if (a.numel() == 0) return {ones(batch, all.dtype()), zeros(batch, all.dtype())};
  if (a.size(-1) <= largest_unrolled) {
    const auto [sign, logarithm] = unrolled_slogdet(all);
    return {reshaped(sign, batch), reshaped(logarithm, batch)};
  }
  const Tensor factors = factors_of(op, all, false);
  return {factor_at(factors, dense::LuLayout(a.size(-1)).sign, batch, {}),
          reshaped(on_matrices(Determinant{op, true}, {all, factors}), batch)};
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, FlagArgument upper, FlagArgument left,
                        FlagArgument unitriangular) {
  static constexpr auto op = "solve_triangular";
  const OpScope scope(op);
  batch_of_squares(op, a, most_direct_work);
  const bool turns = !left && rank_of(type_of(op, b).shape) > 1;
  if (turns && b.size(-1) != a.size(-1))
    fail(op, "expected b of shape [..., k, {}] on the left of a, got {}", a.size(-1), b.shape());
  // An axis more keeps the transposed b from passing for a batch of vectors.
  const bool lifts = turns && b.rank() + 1 == a.rank();
  const Tensor x = solved_by(
      op, a, !turns ? b : transpose(lifts ? unsqueeze(b, 0) : b), [&](const Tensor& matrices, const Tensor& sides) {
        return on_matrices(TriangularSolution{op, {upper, unitriangular, !left}}, {matrices, sides});
      });
  return turns ? transpose(x) : x;
}

Tensor cholesky(const Tensor& a, FlagArgument upper) {
  const OpScope scope(Cholesky::op);
  batch_of_squares(Cholesky::op, a, most_direct_work);
  if (upper) return transpose(cholesky(transpose(a)));
  return reshaped(on_matrices(Cholesky{}, {as_batch(a)}), a.shape());
}

}  // namespace weft
