#include "autodiff/checks/nan/cause.hpp"

#include <cmath>

#include <weft/arrange.hpp>

#include "autodiff/checks/nan/rerun.hpp"
#include "core/graph/custom_definition.hpp"
#include "core/text.hpp"

namespace weft::detail {
namespace {

/// The shortest text that is the same number in its dtype.
std::string number_text(double value, DType dtype) {
  if (std::isnan(value)) return "NaN";
  return dtype == DType::f32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
}

std::vector<std::string> values_at(std::span<const Tensor> operands, const Shape& shape, std::int64_t element) {
  std::vector<std::string> values;
  for (const Tensor& operand : operands) {
    if (operand.shape() == shape) values.push_back(number_text(element_of(operand, element), operand.dtype()));
  }
  return values;
}

const char* sign_of(Opcode opcode) {
  if (opcode == Opcode::add) return "+";
  if (opcode == Opcode::subtract) return "-";
  if (opcode == Opcode::divide || opcode == Opcode::chain_divide) return "/";
  const bool is_product =
      opcode == Opcode::multiply || opcode == Opcode::chain_multiply || opcode == Opcode::absorbing_multiply;
  return is_product ? "*" : nullptr;
}

const char* sum_text(bool is_nan) { return is_nan ? "inf + -inf in a sum" : "a sum that overflows"; }

std::string product_cause(const Tensor& a, const Tensor& b, std::int64_t element, bool is_nan) {
  const std::int64_t rows = a.size(-2), inner = a.size(-1), columns = b.size(-1), row = element / columns;
  const std::vector<double> left = select(reshape(a, {-1, inner}), 0, row).to_vector<double>();
  const std::vector<double> right =
      select(select(reshape(b, {-1, inner, columns}), 0, row / rows), 1, element % columns).to_vector<double>();
  for (std::size_t k = 0; k < left.size(); ++k) {
    if (std::isnan(left[k] * right[k]))
      return fmt::format("{} * {} in a sum of products", number_text(left[k], a.dtype()),
                         number_text(right[k], a.dtype()));
  }
  return sum_text(is_nan);
}

}  // namespace

std::string cause_of(const Node& node, const Tensors& operands, std::int64_t element) {
  if (const auto* map = std::get_if<prim::Map>(&node.op)) {
    const std::vector<std::string> values = values_at(operands, node.type.shape, element);
    if (const char* sign = sign_of(map->opcode)) return fmt::format("{} {} {}", values[0], sign, values[1]);
    return fmt::format("{}({})", map->opcode == Opcode::select ? "where" : name_of(map->opcode),
                       fmt::join(values, ", "));
  }
  const bool is_nan = std::isnan(element_of(make_node(node.op, node.type, operands, false), element));
  if (is_any_of<prim::Matmul>(node.op)) return product_cause(operands[0], operands[1], element, is_nan);
  const auto is_odd_number = [&](const Tensor& x) {
    return is_any_of<prim::Scalar>(node_of(x).op) && x.numel() > 0 && !std::isfinite(element_of(x, 0));
  };
  return std::ranges::any_of(operands, is_odd_number) ? "a number that it was given" : sum_text(is_nan);
}

std::string operands_text(const Node& node, const Tensors& operands, std::int64_t element) {
  const CustomDefinition* custom = custom_of(node.op);
  const std::span own = custom != nullptr ? custom->without_traces(operands) : std::span(operands);
  const auto is_alongside = [&](const Tensor& x) { return x.shape() == node.type.shape || x.rank() == 0; };
  if (!std::ranges::all_of(own, is_alongside)) return "";
  const std::vector<std::string> values = values_at(own, node.type.shape, element);
  return values.empty() ? "" : fmt::format(" (its inputs there: {})", fmt::join(values, ", "));
}

}  // namespace weft::detail
