#pragma once

#include "core/graph/custom_definition.hpp"

namespace weft::detail {

/// Inputs (the function's arguments, what else its graph reads, its result). The graph to replay is whatever lies
/// between the last input and the others, so a copy of that graph can have the same definition.
struct Replay final : CustomDefinition {
  explicit Replay(std::size_t arguments) : CustomDefinition(1, true), arguments(arguments) {}

  std::string name() const override { return "checkpoint"; }
  Tensors compose(const Tensors& inputs) const override { return {inputs.back()}; }
  void add_options(Key&) const override {}
  bool has_backward() const override { return true; }
  Tensors backward(const prim::Call&, const Tensors& inputs, const Tensors& cotangents,
                   const std::vector<bool>&) const override;

  std::size_t arguments;
};

inline bool is_replay(const Definition& definition) { return dynamic_cast<const Replay*>(&definition) != nullptr; }

}  // namespace weft::detail
