// Linear, the convolutions, Embedding, Dropout and Sequential.
#include <algorithm>

#include <weft/creation.hpp>
#include <weft/losses.hpp>

#include "autodiff/layers/cloning.hpp"
#include "autodiff/layers/parts.hpp"
#include "autodiff/layers/seats.hpp"
#include "ops/arranging/indexing.hpp"

namespace weft::nn {
namespace {

using namespace detail;

constexpr IndexCheck embedding_check = {"Embedding", bad_label};

Parameter drawn_weight(std::string_view op, const Shape& shape, DType dtype) {
  const TensorType type = parameter_type(op, shape, dtype);
  return drawn(type, default_bound(shape));
}
Parameter drawn_bias(std::int64_t size, const Parameter& weight) {
  return drawn({size, weight.dtype()}, default_bound(weight.shape()));
}

void check_conv_sizes(std::string_view op, std::int64_t in, std::int64_t out, const Shape& window,
                      std::int64_t groups) {
  if (groups < 1 || in < 1 || out < 1 || in % groups != 0 || out % groups != 0) {
    fail(op, "expected positive channel counts that the groups divide, got {} and {} in {} groups", in, out, groups);
  }
  if (window.empty() || window.size() > 3 || std::ranges::min(window) < 1) {
    fail(op, "expected a window of 1 to 3 positive sizes, got {}", window);
  }
}

Shape conv_weight_shape(std::int64_t in, std::int64_t out, const Shape& window, std::int64_t groups) {
  check_conv_sizes("Conv", in, out, window, groups);
  return joined({out, in / groups}, window);
}

Shape transposed_weight_shape(std::int64_t in, std::int64_t out, const Shape& window, std::int64_t groups) {
  check_conv_sizes("ConvTranspose", in, out, window, groups);
  return joined({in, out / groups}, window);
}

const Tensor& checked_for_window(std::string_view op, const Tensor& x, const Parameter& weight) {
  const Shape &shape = type_of(op, x).shape, window = part(weight.shape(), 2);
  if (shape.size() != window.size() + 2) {
    fail(op, "expected [N, C, *size] with a spatial axis for each entry of the window {}, got shape {}", window, shape);
  }
  return x;
}

Tensor plus_bias(const Tensor& response, const Tensor& bias) {
  return is_left_out(bias) ? response : response + per_channel(bias, response.rank());
}

/// Counted from the start.
std::optional<std::int64_t> padding_row(std::int64_t count, const EmbeddingOptions& options) {
  if (!options.padding_idx) return {};
  const std::int64_t row = *options.padding_idx;
  if (row >= count || row + count < 0)
    fail("Embedding", "expected a padding_idx among the {} rows, got {}", count, row);
  return row < 0 ? row + count : row;
}

Parameter drawn_table(std::int64_t count, std::int64_t features, const EmbeddingOptions& options) {
  const TensorType type = parameter_type("Embedding", {count, features}, options.dtype);
  const std::optional<std::int64_t> row = padding_row(count, options);
  const Tensor table = randn(type.shape, type.dtype);
  return Parameter(row ? mask_fill(table, equal(unsqueeze(arange(count), 1), *row), 0) : table);
}

}  // namespace

Linear::Linear(std::int64_t in, std::int64_t out, const LayerOptions& options)
    : weight(add("weight", drawn_weight("Linear", {out, in}, options.dtype))),
      bias(add("bias", options.bias ? drawn_bias(out, weight) : left_out())) {}

Tensor Linear::operator()(const Tensor& x) const {
  const LayerScope scope("Linear", *this);
  return linear_map("Linear", x, weight, bias);
}

Conv::Conv(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options,
           const LayerOptions& layer)
    : weight(add("weight", drawn_weight("Conv", conv_weight_shape(in, out, window, options.groups), layer.dtype))),
      bias(add("bias", layer.bias ? drawn_bias(out, weight) : left_out())),
      options_(options) {}

Tensor Conv::operator()(const Tensor& x) const {
  const LayerScope scope("Conv", *this);
  return plus_bias(conv(checked_for_window("Conv", x, weight), weight, options_), bias);
}

ConvTranspose::ConvTranspose(std::int64_t in, std::int64_t out, const Shape& window,
                             const ConvTransposeOptions& options, const LayerOptions& layer)
    : weight(add("weight",
                 drawn_weight("ConvTranspose", transposed_weight_shape(in, out, window, options.groups), layer.dtype))),
      bias(add("bias", layer.bias ? drawn_bias(out, weight) : left_out())),
      options_(options) {}

Tensor ConvTranspose::operator()(const Tensor& x) const {
  const LayerScope scope("ConvTranspose", *this);
  return plus_bias(conv_transpose(checked_for_window("ConvTranspose", x, weight), weight, options_), bias);
}

Embedding::Embedding(std::int64_t count, std::int64_t features, const EmbeddingOptions& options)
    : weight(add("weight", drawn_table(count, features, options))), padding_idx_(padding_row(count, options)) {}

Tensor Embedding::operator()(const Tensor& labels) const {
  const LayerScope scope("Embedding", *this);
  constexpr auto op = "Embedding";
  const Shape &shape = type_of(op, labels).shape, table = weight.shape();
  if (table.size() != 2) fail(op, "expected a weight [count, features], got {}", table);
  check_room_for_axis(op, shape);
  check_shape(op, appended(shape, table[1]));
  const Tensor list = label_indices(op, reshaped(labels, numel(shape)), table[0]);
  Tensor rows = take_positions(weight, 0, list, &embedding_check);
  if (padding_idx_) rows = where(unsqueeze(equal(list, *padding_idx_), 1), detach(rows), rows);
  return reshaped(rows, appended(shape, table[1]));
}

Dropout::Dropout(double probability) : probability_(probability) {
  check_range("Dropout", "a probability", probability, 0, 1);
}

Tensor Dropout::operator()(const Tensor& x) const {
  const LayerScope scope("Dropout", *this);
  return dropout(x, is_training() ? probability_ : 0);
}

Sequential::Sequential(const Sequential& other)
    : Module(other),
      steps_(original_or_twin(other.steps_, [&] { return std::make_shared<std::vector<Entry>>(*other.steps_); })) {}

Sequential& Sequential::operator=(Sequential other) {
  auto steps = other.steps_;
  Module::operator=(std::move(other));
  steps_ = std::move(steps);
  return *this;
}

void Sequential::append_step(Function function, const Module* layer) {
  check_function("Sequential", function);
  // In copies of one model it is one member, which grows in all of them.
  const ModuleObjectPtr parent = module_of(seat_);
  if (object_ && object_->is_copy && registry_->objects > 1 && !(parent && parent->registry->objects > 1)) {
    part_from_copies();
    steps_ = std::make_shared<std::vector<Entry>>(*steps_);
  }
  if (layer != nullptr) add_member(std::to_string(size()), *layer);
  steps_->push_back({std::move(function), layer != nullptr});
}

Tensor Sequential::operator()(const Tensor& x) const {
  const LayerScope scope(nullptr, *this);
  node_of("Sequential", x);
  Tensor result = x;
  for (const auto& [function, is_layer] : *steps_) {
    const Scoped calling(caller_of_function, is_layer ? caller_of_function : registry_.get());
    result = function(result);
  }
  return distinct_from(x, result);
}

}  // namespace weft::nn
