#include "backends/plan/ir/print.hpp"

#include <bit>

#include "core/text.hpp"

namespace weft::plan {
namespace {

std::string number_text(Word word, DType dtype) {
  if (!detail::is_floating(dtype)) return fmt::to_string(word);
  return detail::visit_floating(
      dtype, [&]<class T>(T) { return fmt::to_string(static_cast<T>(std::bit_cast<double>(word))); });
}

/// " %1 %2", for the sigil "%". Any negative entry is "_".
std::string numbered(const char* sigil, std::span<const int> ids) {
  std::string text;
  for (const int id : ids) text += id < 0 ? " _" : fmt::format(" {}{}", sigil, id);
  return text;
}

const char* impl_text(Impl impl) {
  switch (impl) {
    case Impl::fused: return " fused";
    case Impl::composed: return " composed";
    case Impl::automatic: break;
  }
  return "";
}

/// What follows a value's op and inputs.
struct Attributes {
  const Graph& graph;
  const Value& value;

  std::string bound_or(const std::string& own) const {
    return value.binding >= 0 ? fmt::format("arg{}", value.binding) : own;
  }
  std::string window(const auto& op) const {
    return fmt::format(" start={} step={}", bound_or(fmt::format("{}", op.start)), op.step);
  }
  static std::string indexed(const auto& op) {
    return fmt::format(" axis={}{}", op.axis, op.check == detail::trusted ? "" : " checked");
  }

  std::string operator()(const prim::Input& op) const {
    if (value.binding < 0) return " uninitialised";
    if (op.role != prim::Input::Role::plain)
      return fmt::format(" {} {}", value.binding, op.role == prim::Input::Role::given ? "given" : "shared");
    if (value.binding < graph.bound_buffers) return fmt::format(" {}", value.binding);
    return fmt::format(" table{}", value.binding - graph.bound_buffers);
  }
  std::string operator()(const prim::Scalar& op) const {
    return fmt::format(" {}", bound_or(number_text(op.value, value.type.dtype)));
  }
  std::string operator()(const prim::Random& op) const {
    return fmt::format(" key={}", bound_or(fmt::to_string(op.key)));
  }
  std::string operator()(const prim::Permute& op) const { return fmt::format(" axes={}", op.axes); }
  std::string operator()(const prim::Slice& op) const { return window(op); }
  std::string operator()(const prim::Pad& op) const { return window(op) + (op.accumulate ? " accumulate" : ""); }
  std::string operator()(const prim::Concat& op) const { return fmt::format(" axis={}", op.axis); }
  std::string operator()(const prim::Gather& op) const { return indexed(op); }
  std::string operator()(const prim::ScatterAdd& op) const { return indexed(op); }
  std::string operator()(const prim::Call& op) const {
    return impl_text(op.impl) + (op.result > 0 ? fmt::format(" result={}", op.result) : "");
  }
  std::string operator()(const prim::Map& op) const { return op.may_regroup ? " regroupable" : ""; }
  std::string operator()(const prim::Reduce& op) const { return op.may_regroup ? " regroupable" : ""; }
  std::string operator()(const prim::Matmul& op) const { return op.rounds ? " rounded" : ""; }
  // The name and the type say all.
  std::string operator()(const prim::Iota&) const { return {}; }
  std::string operator()(const prim::Leaf&) const { return {}; }
  std::string operator()(const prim::Barrier&) const { return {}; }
  std::string operator()(const prim::Reshape&) const { return {}; }
  std::string operator()(const prim::Broadcast&) const { return {}; }
};

std::string address_text(const Address& address) {
  std::vector<std::string> terms;
  const auto add = [&](std::int64_t scale, const char* sigil, std::int64_t source) {
    if (scale == 1) terms.push_back(fmt::format("{}{}", sigil, source));
    if (scale != 1 && scale != 0) terms.push_back(fmt::format("{}*{}{}", scale, sigil, source));
  };
  for (int axis = 0; axis < std::ssize(address.strides); ++axis) add(address.strides[axis], "i", axis);
  for (const auto& [source, scale] : address.arguments) add(scale, "a", source);
  for (const auto& [source, scale] : address.registers) add(scale, "r", source);
  if (address.constant != 0 || terms.empty()) terms.push_back(fmt::to_string(address.constant));
  return fmt::format("{}", fmt::join(terms, " + "));
}

std::string instruction_text(const Instruction& instruction, int id) {
  const std::string address = address_text(instruction.address);
  const auto value = [&](const std::string& text) { return fmt::format("r{} = {} : {}", id, text, instruction.dtype); };
  const auto effect = [&](const std::string& assignment) {
    return fmt::format("out{}[{}] {} r{}", instruction.buffer, address, assignment, instruction.operands[0]);
  };
  switch (instruction.action) {
    case Action::constant: return value(number_text(instruction.immediate, instruction.dtype));
    case Action::argument: return value(fmt::format("a{}", instruction.immediate));
    case Action::position: return value("position " + address);
    case Action::random: return value(fmt::format("random a{} at {}", instruction.immediate, address));
    case Action::load: return value(fmt::format("in{}[{}]", instruction.buffer, address));
    case Action::map: {
      const auto operands = std::span(instruction.operands).first(arity(instruction.opcode));
      return value(fmt::format("{} r{}", name_of(instruction.opcode), fmt::join(operands, " r")));
    }
    case Action::check_index:
      return value(fmt::format("check r{} < {}", instruction.operands[0], instruction.immediate));
    case Action::store: return effect("=");
    case Action::accumulate: return effect("+=");
    case Action::reduce: break;
  }
  return effect(fmt::format("= {}", info_of(instruction.reduction).name));
}

std::string stages_text(const Kernel& kernel, const RowChain& chain) {
  const auto names = [&](const List<int>& buffers) {
    std::string text;
    for (const int buffer : buffers) {
      const int local = buffer - chain.first_local;
      const auto output = local + std::ssize(kernel.outputs);
      text += local >= 0 ? fmt::format(" local{}", local)
                         : fmt::format(" %{}", output >= 0 ? kernel.outputs[output] : kernel.inputs[buffer]);
    }
    return text;
  };
  std::string text;
  for (const RowChain::Stage& stage : chain.stages) {
    const auto* program = std::get_if<Program>(&stage.work);
    text += fmt::format("stage {}{} ->{}\n{}", program != nullptr ? "program" : "matmul", names(stage.inputs),
                        names(stage.outputs), program != nullptr ? to_text(*program) : "");
  }
  return text;
}

std::string members_text(const Kernel& kernel, const ProgramPack& pack) {
  const auto names = [](const char* prefix, const List<int>& all, List<int> places) {
    for (int& place : places) place = all[place];
    return numbered(prefix, places);
  };
  std::string text;
  for (const auto& [program, inputs, outputs, arguments] : pack.members) {
    text +=
        fmt::format("member{}{} ->{}\n{}", names("%", kernel.inputs, inputs), names("arg", kernel.arguments, arguments),
                    names("%", kernel.outputs, outputs), to_text(program));
  }
  return text;
}

/// A kernel's name, and the lines that follow its first.
std::pair<std::string, std::string> name_and_body(const Graph& graph, const Kernel& kernel) {
  if (const auto* program = std::get_if<Program>(&kernel.work)) return {"program", to_text(*program)};
  if (const auto* chain = std::get_if<RowChain>(&kernel.work)) {
    return {fmt::format("{} in bands of {}", kind_of(kernel), chain->bands.height), stages_text(kernel, *chain)};
  }
  if (const auto* pack = std::get_if<ProgramPack>(&kernel.work)) return {kind_of(kernel), members_text(kernel, *pack)};
  const std::string name = detail::name_of(graph[kernel.values[0]].op);
  const auto* finished = std::get_if<FinishedProduct>(&kernel.work);
  return {name, finished != nullptr ? "epilogue " + to_text(finished->epilogue) : ""};
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    text += fmt::format("%{} = {}{}{} : {}\n", id, detail::name_of(value.op), numbered("%", value.inputs),
                        std::visit(Attributes{graph, value}, value.op), value.type);
  }
  return text + fmt::format("return{}\n", numbered("%", graph.outputs));
}

std::string to_text(const Program& program) {
  std::vector<std::string> loops;
  loops.reserve(program.extents.size());
  for (int axis = 0; axis < std::ssize(program.extents); ++axis) {
    loops.push_back(
        fmt::format("i{} < {}{}", axis, program.extents[axis], (program.reduced >> axis & 1) != 0 ? " (reduced)" : ""));
  }
  std::string text = fmt::format("for {}:\n", fmt::join(loops, ", "));
  for (int id = 0; id < std::ssize(program.code); ++id)
    text += fmt::format("  {}\n", instruction_text(program.code[id], id));
  return text;
}

std::string to_text(const Graph& graph, const Schedule& schedule) {
  std::string text;
  int number = 0;
  for (const Kernel& kernel : schedule.kernels) {
    const auto [name, body] = name_and_body(graph, kernel);
    text +=
        fmt::format("kernel {}, tier {}: {}{}{} ->{}\n{}", ++number, kernel.tier, name, numbered("%", kernel.inputs),
                    numbered("arg", kernel.arguments), numbered("%", kernel.outputs), body);
  }
  return text;
}

std::string to_text(const Allocation& allocation) {
  std::string text;
  int number = 0;
  for (const KernelSlots& slots : allocation.kernels) {
    text += fmt::format("kernel {}:{} ->", ++number, numbered("b", slots.inputs));
    for (const int slot : slots.outputs) text += fmt::format(" b{} ({} bytes)", slot, allocation.slot_bytes[slot]);
    for (const auto& [output, input] : slots.overwrites) text += fmt::format(", b{} over b{}", output, input);
    text += slots.released.empty() ? "\n" : fmt::format(", release{}\n", numbered("b", slots.released));
  }
  return text + fmt::format("return{}\n", numbered("b", allocation.outputs));
}

std::string kind_of(const Kernel& kernel) {
  return std::visit(
      detail::Overloaded{
          [](const Program& program) { return fmt::format("program {}", fmt::join(program.extents, "x")); },
          [](const MatmulRequest&) { return std::string("matmul"); },
          [](const NativeRequest&) { return std::string("native"); },
          [](const RowChain& chain) {
            return fmt::format("{} {}",
                               !chain.scores             ? "rows"
                               : chain.scores->has_spans ? "masked scores"
                                                         : "scores",
                               chain.bands.all_rows());
          },
          [](const FinishedProduct& work) {
            return std::string(std::holds_alternative<NativeRequest>(work.product) ? "native" : "matmul");
          },
          [](const ProgramPack& pack) { return fmt::format("pack of {}", pack.members.size()); },
          [](const UserKernel&) { return std::string("native"); },
          [](const ScanKernel&) { return std::string("scan"); },
          [](const SinglePrimitive&) { return std::string("primitive"); },
      },
      kernel.work);
}

}  // namespace weft::plan
