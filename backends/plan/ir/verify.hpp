// The invariants of the planner's data, as checks. Each throws an Error that names the place and the rule broken.
#pragma once

#include <span>

#include "backends/plan/ir/schedule.hpp"

namespace weft::plan {

/// Inputs come before their readers, and every value has the inputs and the type that its primitive calls for.
void verify(const Graph& graph);
/// The rules of program.hpp. An address is bounded only as far as it is known before the launch.
void verify(const Program& program);
/// Every kernel reads what an earlier one has written, every output is written, and every program is valid.
void verify(const Graph& graph, const Schedule& schedule);
/// No slot is used before it is filled, or after it is released.
void verify(const Allocation& allocation);

/// One numbered part of the data, such as value 3, and what must hold of it.
struct Requirements {
  const char* part;
  std::size_t number;
  void require(bool holds, const char* rule) const;
};

/// Whether `dtypes` suit the opcode as its operands, and give `result`.
bool has_valid_dtypes(Opcode opcode, std::span<const DType> dtypes, DType result);

}  // namespace weft::plan
