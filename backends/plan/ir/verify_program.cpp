#include "backends/plan/ir/verify.hpp"

namespace weft::plan {
namespace {

struct InstructionRules : Requirements {
  const Program& program;
  const Instruction& instruction = program.code[number];
  const Address& address = instruction.address;

  const Instruction& maker(int id) const {
    require(static_cast<std::size_t>(id) < number && !is_effect(program.code[id].action),
            "registers that are written before it");
    require((program.code[id].varies & ~instruction.varies) == 0, "it to vary wherever a register that it reads does");
    return program.code[id];
  }

  AxisSet strided_axes() const {
    AxisSet axes = 0;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
      axes |= address.strides[axis] != 0 ? 1U << axis : 0;
    return axes;
  }
  AxisSet long_axes() const {
    AxisSet axes = 0;
    for (std::size_t axis = 0; axis < program.extents.size(); ++axis)
      axes |= program.extents[axis] > 1 ? 1U << axis : 0;
    return axes;
  }

  /// Gives a lower bound on the address's largest value.
  std::int64_t require_address() const {
    require(address.strides.size() == program.extents.size(), "a stride for each axis");
    require((strided_axes() & ~instruction.varies) == 0, "it to vary wherever its address does");
    const auto is_negative = [](std::int64_t term) { return term < 0; };
    require(address.constant >= 0 && std::ranges::none_of(address.strides, is_negative) &&
                std::ranges::none_of(address.arguments, is_negative, &Term::scale) &&
                std::ranges::none_of(address.registers, is_negative, &Term::scale),
            "no negative part in its address");
    std::int64_t reach = address.constant;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
      reach += address.strides[axis] * (program.extents[axis] - 1);
    for (const auto& [source, scale] : address.registers) {
      const Instruction& index = maker(source);
      require(detail::is_signed_integer(index.dtype), "indices of i32 or i64");
      if (index.action == Action::check_index) reach += scale * (index.immediate - 1);
    }
    return reach;
  }

  void require_within(const List<std::int64_t>& sizes) const {
    require(static_cast<std::size_t>(instruction.buffer) < sizes.size(), "a buffer that the program has");
    require(require_address() < sizes[instruction.buffer], "an address within its buffer");
  }

  void require_effect() const {
    require(maker(instruction.operands[0]).dtype == instruction.dtype, "a value of its buffer's dtype");
    require_within(program.output_sizes);
  }

  void require_map() const {
    List<DType> dtypes(arity(instruction.opcode));
    for (std::size_t i = 0; i < dtypes.size(); ++i) dtypes[i] = maker(instruction.operands[i]).dtype;
    require(has_valid_dtypes(instruction.opcode, dtypes, instruction.dtype), "the dtypes of its opcode");
  }

  void require_all() const {
    switch (instruction.action) {
      case Action::constant: break;
      case Action::argument: require(instruction.immediate >= 0, "an argument"); break;
      case Action::position: require_address(); break;
      case Action::random:
        require(detail::is_floating(instruction.dtype) && instruction.immediate >= 0, "a floating dtype and a key");
        require_address();
        break;
      case Action::load: require_within(program.input_sizes); break;
      case Action::map: require_map(); break;
      case Action::check_index:
        require(
            maker(instruction.operands[0]).dtype == instruction.dtype && detail::is_signed_integer(instruction.dtype),
            "an index of i32 or i64");
        require(instruction.check != detail::trusted && instruction.immediate > 0, "an op to blame and an axis's size");
        break;
      case Action::store:
        require_effect();
        require((long_axes() & ~strided_axes()) == 0, "no two positions to share an address");
        break;
      case Action::accumulate: require_effect(); break;
      case Action::reduce:
        require_effect();
        require((long_axes() & ~strided_axes()) == (long_axes() & program.reduced),
                "strides on just the axes that are not reduced");
        break;
    }
  }
};

}  // namespace

void verify(const Program& program) {
  const std::size_t axes = program.extents.size();
  Requirements{"loop nest of depth", axes}.require(
      axes >= 1 && axes <= max_loop_axes && std::ranges::min(program.extents) > 0 && program.reduced >> axes == 0,
      "1 to 16 loops, none of them empty");
  std::vector<bool> is_written(program.output_sizes.size());
  for (std::size_t id = 0; id < program.code.size(); ++id) {
    InstructionRules{{"instruction", id}, program}.require_all();
    if (is_effect(program.code[id].action)) is_written[program.code[id].buffer] = true;
  }
  for (std::size_t i = 0; i < is_written.size(); ++i)
    Requirements{"buffer", i}.require(is_written[i], "it to be written");
}

}  // namespace weft::plan
