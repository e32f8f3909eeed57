// Prints a program's instructions in the C that OpenCL and CUDA share. Axis k's position is ik, and instruction k's
// value rk.
#pragma once

#include <map>
#include <string>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/programs/stage.hpp"

namespace weft::gpu {

/// The sizes of its buffers and of its loop.
std::vector<std::int64_t> counts_of(const plan::Program& program);

/// Whether another thread may add to the same element.
bool can_collide(const plan::Program& program, const plan::Instruction& accumulate);

class Printer {
 public:
  /// `looped` are the axes that a thread loops over.
  Printer(KernelBuilder& builder, const Stage& stage, plan::AxisSet looped = 0)
      : builder_(builder), stage_(stage), program_(stage.program), looped_(looped) {}

  /// Buffers and arguments cannot become literals, so a kernel claims them before it prints any number.
  void claim_parameters(const plan::Instruction& instruction);

  /// A statement, for anything but a reduction.
  std::string statement(int instruction);
  /// The element that an instruction loads or writes.
  std::string element(const plan::Instruction& instruction);
  /// Statements that take the number in `rest` apart into the variables `digits`, which are outermost first.
  std::string split(std::string_view rest, const std::vector<std::pair<std::string, std::int64_t>>& digits);

 private:
  std::string word(std::int64_t index, DType dtype);
  std::string buffer(const plan::Instruction& instruction);
  std::string address(const plan::Address& address, bool is_unbounded = false);
  std::string value(const plan::Instruction& instruction);
  std::string addition(const plan::Instruction& instruction);

  KernelBuilder& builder_;
  const Stage& stage_;
  const plan::Program& program_;
  plan::AxisSet looped_;
  std::map<std::pair<decltype(plan::Address::strides), bool>, std::string> strided_;
};

/// Statements that run the stage at the position that `at` numbers, with `first_input` in place of that input's
/// element.
std::string print_epilogue(KernelBuilder& builder, const Stage& stage, std::string_view at,
                           std::string_view first_input);

}  // namespace weft::gpu
