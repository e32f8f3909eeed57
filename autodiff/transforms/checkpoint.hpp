#pragma once

#include "core/graph/custom_definition.hpp"

namespace weft::detail {

/// Inputs (the function's arguments, what else its graph reads, its tracked results). The graph to replay is whatever
/// lies between the results and the others, so a copy of that graph can have the same definition.
struct Replay final : CustomDefinition {
  Replay(std::size_t arguments, int results) : CustomDefinition(results, true), arguments(arguments) {}

  std::string name() const override { return "checkpoint"; }
  Tensors compose(const Tensors& inputs) const override { return {inputs.end() - result_count(), inputs.end()}; }
  void add_options(Key&) const override {}
  bool has_backward() const override { return true; }
  Tensors backward(const prim::Call&, const Tensors& inputs, const Tensors& cotangents,
                   const std::vector<bool>&) const override;

  std::size_t arguments;
};

inline bool is_replay(const Definition& definition) { return dynamic_cast<const Replay*>(&definition) != nullptr; }

}  // namespace weft::detail
