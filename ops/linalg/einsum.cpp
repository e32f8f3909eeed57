// einsum contracts two operands at a time, as a matrix product: always the two whose result is smallest.
#include <limits>
#include <map>
#include <string>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/linalg.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

constexpr auto einsum_op = "einsum";
/// The axes that `...` stands for are labelled with the last few of these.
constexpr std::string_view unnamed_labels = "76543210";

using Sizes = std::map<char, std::int64_t>;

/// A tensor with a label for each axis. One with more axes than a tensor can have is kept flat.
struct Term {
  Tensor tensor;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

template <class Keeps>
std::string those_of(std::string_view labels, const Keeps& keeps) {
  std::string kept;
  for (const char label : labels) {
    if (keeps(label) && !has(kept, label)) kept += label;
  }
  return kept;
}

std::int64_t count_of(std::string_view labels, const Sizes& sizes) {
  Shape count = 1;
  for (const char label : labels) {
    check_shape(einsum_op, appended(count, sizes.at(label)));
    count = count[0] * sizes.at(label);
  }
  return count[0];
}

Shape shape_of(std::string_view labels, const Sizes& sizes) {
  if (labels.size() > max_rank) return count_of(labels, sizes);
  Shape shape;
  for (const char label : labels) shape = appended(shape, sizes.at(label));
  check_shape(einsum_op, shape);
  return shape;
}

Tensor in_order(Term term, std::string_view labels, const Sizes& sizes) {
  if (labels.size() <= max_rank) {
    Axes axes;
    for (const char label : labels) axes = appended(axes, static_cast<std::int64_t>(term.labels.find(label)));
    return permute(term.tensor, axes);
  }
  // Each run of labels that are in order already moves to the end in turn.
  for (std::size_t done = 0, run = 0; done < labels.size(); done += run) {
    const std::string_view own = term.labels;
    const std::size_t start = own.find(labels[done]);
    run = std::ranges::mismatch(own.substr(start), labels.substr(done)).in1 - (own.begin() + start);
    const std::string before(own.substr(0, start)), moved(own.substr(start, run)), after(own.substr(start + run));
    const Shape parts = {count_of(before, sizes), count_of(moved, sizes), count_of(after, sizes)};
    term = {transpose(reshaped(term.tensor, parts)), before + after + moved};
  }
  return flatten(term.tensor);
}

/// Replaces the dots, if there are any, by that many unnamed labels.
std::string spelled_out(std::string subscripts, std::size_t unnamed) {
  const std::size_t dots = subscripts.find("...");
  if (dots != std::string::npos) subscripts.erase(dots, 3);
  if (!std::ranges::all_of(subscripts, [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); })) {
    fail(einsum_op, "expected letters and at most one '...' for each tensor, got '{}'", subscripts);
  }
  if (dots != std::string::npos) subscripts.insert(dots, unnamed_labels.substr(max_rank - unnamed));
  return subscripts;
}

std::vector<Term> labelled(const std::string& left_side, const Tensors& tensors) {
  const auto count = static_cast<std::size_t>(std::ranges::count(left_side, ',') + 1);
  if (count != tensors.size())
    fail(einsum_op, "expected {} tensors for '{}', got {}", count, left_side, tensors.size());
  std::vector<Term> terms;
  std::size_t start = 0;
  for (const Tensor& tensor : tensors) {
    const std::string subscripts = left_side.substr(start, left_side.find(',', start) - start);
    start += subscripts.size() + 1;
    const std::size_t rank = type_of(einsum_op, tensor).shape.size(), named = spelled_out(subscripts, 0).size();
    terms.push_back({tensor, spelled_out(subscripts, rank - std::min(named, rank))});
    if (terms.back().labels.size() != rank) {
      fail(einsum_op, "expected a letter for each axis of {}, got '{}'", tensor.shape(), subscripts);
    }
  }
  return terms;
}

Sizes sizes_of(const std::vector<Term>& terms) {
  Sizes sizes;
  for (const auto& [tensor, labels] : terms) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const char label = labels[axis];
      const std::int64_t own = tensor.size(axis), earlier = tensor.size(static_cast<int>(labels.find(label)));
      std::int64_t& size = sizes.try_emplace(label, 1).first->second;
      if (size == 1) size = own;
      if (own != earlier || (own != 1 && own != size)) {
        fail(einsum_op, "expected one size for '{}', got {} and {}",
             has(unnamed_labels, label) ? "..." : std::string(1, label), own != earlier ? earlier : size, own);
      }
    }
  }
  return sizes;
}

/// `given` is what follows the arrow, and null if there is none.
std::string result_labels(const char* given, const std::vector<Term>& terms, const Sizes& sizes) {
  std::string all_labels, unnamed, single;
  for (const Term& term : terms) all_labels += term.labels;
  for (const auto& [label, size] : sizes) {
    if (has(unnamed_labels, label)) {
      unnamed.insert(0, 1, label);
    } else if (std::ranges::count(all_labels, label) == 1) {
      single += label;
    }
  }
  if (given == nullptr) return unnamed + single;
  std::string labels = spelled_out(given, unnamed.size());
  if (those_of(labels, [&](char label) { return sizes.contains(label); }) != labels) {
    fail(einsum_op, "expected the result to have letters of the tensors, each at most once, got '{}'", given);
  }
  return labels;
}

/// Without the axes that only broadcast, and with the diagonal of those that share a label.
Term with_distinct_labels(Term term, const Sizes& sizes) {
  for (int axis = term.tensor.rank() - 1; axis >= 0; --axis) {
    if (term.tensor.size(axis) == sizes.at(term.labels[axis])) continue;
    term = {squeeze(term.tensor, axis), term.labels.erase(axis, 1)};
  }
  const std::string distinct = those_of(term.labels, [](char) { return true; });
  if (distinct == term.labels) return term;
  // In row-major order, one step along a diagonal is a step along each of its axes.
  const Shape shape = shape_of(distinct, sizes), strides = strides_of(term.tensor.shape());
  Tensor index = constant(0, DType::i64, shape);
  for (int axis = 0; axis < term.tensor.rank(); ++axis) {
    const auto place = static_cast<int>(distinct.find(term.labels[axis]));
    index += reshaped(arange(shape[place]), with_size(filled(rank_of(shape), 1), place, shape[place])) * strides[axis];
  }
  return {reshaped(take(flatten(term.tensor), 0, flatten(index)), shape), distinct};
}

Term summed_down_to(const Term& term, std::string_view needed) {
  Axes axes;
  for (int axis = 0; axis < term.tensor.rank(); ++axis) {
    if (!has(needed, term.labels[axis])) axes = appended(axes, axis);
  }
  if (axes.empty()) return term;
  return {sum(term.tensor, axes), those_of(term.labels, [&](char label) { return has(needed, label); })};
}

Term contracted(const Term& a, const Term& b, const std::string& needed, const Sizes& sizes) {
  const std::string batch = those_of(a.labels, [&](char label) { return has(b.labels, label) && has(needed, label); });
  const std::string inner = those_of(a.labels, [&](char label) { return !has(needed, label); });
  const std::string rows = those_of(a.labels, [&](char label) { return !has(b.labels, label); });
  const std::string columns = those_of(b.labels, [&](char label) { return !has(a.labels, label); });
  const Shape shape = shape_of(batch + rows + columns, sizes);
  const auto as_matrices = [&](const Term& term, const std::string& first, const std::string& second) {
    const Shape matrix = {count_of(first, sizes), count_of(second, sizes)};
    return reshaped(in_order(term, batch + first + second, sizes),
                    batch.empty() ? matrix : joined(count_of(batch, sizes), matrix));
  };
  // A product takes a transposed operand for free, while putting its axes in order could take a copy.
  const auto operand = [&](const Term& term, const std::string& first, const std::string& second) {
    return term.labels == batch + second + first ? transpose(as_matrices(term, second, first))
                                                 : as_matrices(term, first, second);
  };
  const Tensor left = operand(a, rows, inner), right = operand(b, inner, columns);
  return {reshaped(inner.empty() ? left * right : matmul(left, right), shape), batch + rows + columns};
}

std::string labels_beside(const std::vector<Term>& terms, std::size_t first, std::size_t second) {
  std::string labels;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i != first && i != second) labels += terms[i].labels;
  }
  return labels;
}

void contract_best_pair(std::vector<Term>& terms, const std::string& result, const Sizes& sizes) {
  std::size_t first = 0, second = 1;
  std::string needed;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < terms.size(); ++i) {
    for (std::size_t j = i + 1; j < terms.size(); ++j) {
      const std::string others = labels_beside(terms, i, j) + result;
      double size = 1;
      for (const char label : those_of(terms[i].labels + terms[j].labels, [&](char c) { return has(others, c); }))
        size *= static_cast<double>(sizes.at(label));
      if (size < least) std::tie(least, first, second, needed) = std::tie(size, i, j, others);
    }
  }
  terms[first] = contracted(terms[first], terms[second], needed, sizes);
  terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(second));
}

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& tensors) {
  const OpScope scope("einsum");
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::vector<Term> terms = labelled(text.substr(0, arrow), tensors);
  const Sizes sizes = sizes_of(terms);
  const std::string result =
      result_labels(arrow == std::string::npos ? nullptr : text.c_str() + arrow + 2, terms, sizes);
  if (result.size() > max_rank)
    fail(einsum_op, "expected a result of at most {} axes, got {}", max_rank, result.size());
  shape_of(result, sizes);

  DType dtype = DType::boolean;
  for (const Tensor& tensor : tensors) dtype = promote(dtype, tensor.dtype());
  for (Term& term : terms) term = with_distinct_labels({as_dtype(term.tensor, dtype), term.labels}, sizes);
  for (std::size_t i = 0; i < terms.size(); ++i) {
    terms[i] = summed_down_to(terms[i], labels_beside(terms, i, i) + result);
    dtype = promote(dtype, terms[i].tensor.dtype());
  }
  for (Term& term : terms) term.tensor = as_dtype(term.tensor, dtype);
  while (terms.size() > 1) contract_best_pair(terms, result, sizes);
  return in_order(terms[0], result, sizes);
}

}  // namespace weft
