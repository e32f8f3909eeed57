// A group of values as a program.
#include <memory_resource>
#include <set>

#include "backends/plan/passes/fusion/group.hpp"

namespace weft::plan {
namespace {

int position_in(List<int>& list, int entry) {
  const auto found = std::ranges::find(list, entry);
  if (found != list.end()) return static_cast<int>(found - list.begin());
  list.push_back(entry);
  return static_cast<int>(list.size()) - 1;
}

class Emitter {
 public:
  Emitter(const Graph& graph, Accesses& accesses, const List<int>& group_of, int id, Group& group)
      : graph_(graph), accesses_(accesses), group_of_(group_of), id_(id), group_(group) {}

  Kernel run() {
    program_.code.reserve(2 * group_.instructions + 1);
    const IndexId identity = accesses_.identity(group_.cuts.back());
    for (auto root = group_.roots.rbegin(); root != group_.roots.rend(); ++root) add_effect({*root, identity});
    lay_out_axes();
    for (const int input : kernel_.inputs) program_.input_sizes.push_back(graph_[input].numel());
    for (const int output : kernel_.outputs) program_.output_sizes.push_back(graph_[output].numel());
    kernel_.values.assign(computed_.begin(), computed_.end());
    program_.code.shrink_to_fit();
    kernel_.work = std::move(program_);
    return std::move(kernel_);
  }

 private:
  int add(Instruction&& instruction, IndexId address = -1) {
    if (address >= 0) {
      const Index& index = accesses_.index(address);
      instruction.address.constant = index.constant;
      for (const Unknown& unknown : index.unknowns) {
        if (unknown.kind == Unknown::Kind::argument) {
          instruction.address.arguments.push_back({argument(unknown.source), unknown.scale});
        } else {
          instruction.address.registers.push_back({looked_up(unknown.source), unknown.scale});
        }
      }
    }
    program_.code.push_back(std::move(instruction));
    addresses_.push_back(address);
    return static_cast<int>(program_.code.size()) - 1;
  }

  int argument(int binding) { return position_in(kernel_.arguments, binding); }

  int looked_up(int id) {
    if (const auto known = lookups_.find(id); known != lookups_.end()) return known->second;
    const auto [read, size, check] = accesses_.lookup(id);
    int position = value_at(read);
    if (check != detail::trusted) {
      // An i32 index into a longer axis could not hold the position that a negative one stands for.
      if (size > std::numeric_limits<std::int32_t>::max())
        position = add_map(Opcode::cast, DType::i64, {position, -1, -1});
      position = add({.action = Action::check_index,
                      .dtype = program_.code[position].dtype,
                      .check = check,
                      .operands = {position, -1, -1},
                      .immediate = size});
    }
    return lookups_[id] = position;
  }

  int add_map(Opcode opcode, DType dtype, std::array<int, 3> operands) {
    if (opcode == Opcode::cast && program_.code[operands[0]].dtype == dtype) return operands[0];
    return add({.action = Action::map, .dtype = dtype, .opcode = opcode, .operands = operands});
  }

  int constant(Word word, DType dtype) {
    const auto [entry, is_new] = constants_.try_emplace({word, dtype}, 0);
    if (is_new) entry->second = add({.action = Action::constant, .dtype = dtype, .immediate = word});
    return entry->second;
  }

  // Placement bounds the depth of this recursion.
  int value_at(Read read) {
    if (const auto known = registers_.find(read); known != registers_.end()) return known->second;
    const int result = compute(read);
    return registers_[read] = result;
  }

  int compute(Read read) {
    const Value& value = graph_[read.value];
    const DType dtype = value.type.dtype;
    if (const auto* scalar = value.as<prim::Scalar>()) {
      if (value.binding < 0) return constant(scalar->value, dtype);
      return add({.action = Action::argument, .dtype = dtype, .immediate = argument(value.binding)});
    }
    if (value.is<prim::Iota>()) return add({.action = Action::position, .dtype = dtype}, read.index);
    if (value.is<prim::Input>() || (group_of_[read.value] >= 0 && group_of_[read.value] != id_)) {
      return add({.action = Action::load, .dtype = dtype, .buffer = position_in(kernel_.inputs, read.value)},
                 read.index);
    }
    computed_.insert(read.value);
    const Access access = *accesses_.of(read, group_.cuts);
    if (value.is<prim::Random>()) {
      Instruction draw = {.action = Action::random, .dtype = dtype, .immediate = argument(value.binding)};
      if (access.reads.empty()) return add(std::move(draw), read.index);
      draw.address.registers.push_back({value_at(access.reads[0]), 1});
      return add(std::move(draw));
    }
    // Looked up here, because a source that needs no address would leave the index unchecked.
    if (const auto* gather = value.as<prim::Gather>(); gather != nullptr && gather->check != detail::trusted) {
      for (const Unknown& unknown : accesses_.index(access.reads[0].index).unknowns) {
        if (unknown.kind == Unknown::Kind::lookup) looked_up(unknown.source);
      }
    }
    // Loading the signal is what makes the kernel wait for it.
    if (value.is<prim::Barrier>()) value_at(access.reads[1]);
    const auto* map = value.as<prim::Map>();
    if (map == nullptr) return value_at(access.reads[0]);
    std::array<int, 3> operands = {-1, -1, -1};
    for (std::size_t i = 0; i < access.reads.size(); ++i) operands[i] = value_at(access.reads[i]);
    return add_map(map->opcode, dtype, operands);
  }

  int output_for(int root) {
    if (graph_[root].is<prim::Pad, prim::ScatterAdd>()) {
      const auto base = std::ranges::find(kernel_.outputs, graph_.unshaped(graph_[root].inputs[0]));
      if (base != kernel_.outputs.end()) *base = root;
    }
    return position_in(kernel_.outputs, root);
  }

  void add_effect(Read root) {
    const Value& value = graph_[root.value];
    const Access access = *accesses_.of(root, group_.cuts);
    const int source = value_at(is_written(value) ? access.reads[0] : root);
    Instruction effect = {.action = Action::store,
                          .dtype = value.type.dtype,
                          .operands = {source, -1, -1},
                          .buffer = output_for(root.value)};
    if (const auto* reduce = value.as<prim::Reduce>()) {
      effect.action = Action::reduce;
      effect.reduction = reduce->reduction;
    } else if (const auto* pad = value.as<prim::Pad>();
               value.is<prim::ScatterAdd>() || (pad != nullptr && pad->accumulate)) {
      effect.action = Action::accumulate;
    }
    computed_.insert(root.value);
    add(std::move(effect), access.destination);
  }

  // Keeps only the cuts that some address still shows, and turns digits into strides on the axes between them.
  void lay_out_axes() {
    std::pmr::set<std::int64_t, std::greater<>> cuts({1, group_.cuts.back()}, &memory_);
    for (const IndexId address : addresses_) {
      if (address < 0) continue;
      for (const Digit& digit : accesses_.index(address).digits) cuts.insert({digit.unit, digit.unit * digit.extent});
    }
    List<std::int64_t> units(std::next(cuts.begin()), cuts.end());
    if (units.empty()) units.push_back(1);
    for (std::size_t axis = 0; axis < units.size(); ++axis) {
      program_.extents.push_back((axis == 0 ? group_.cuts.back() : units[axis - 1]) / units[axis]);
    }
    for (std::size_t i = 0; i < program_.code.size(); ++i) {
      Instruction& instruction = program_.code[i];
      instruction.address.strides.resize(units.size());
      if (addresses_[i] >= 0) set_strides(instruction, accesses_.index(addresses_[i]), units);
      if (instruction.action == Action::reduce) program_.reduced = ((1U << units.size()) - 1) & ~instruction.varies;
      for (const Term& term : instruction.address.registers) instruction.varies |= program_.code[term.source].varies;
      for (const int operand : instruction.operands) {
        if (operand >= 0) instruction.varies |= program_.code[operand].varies;
      }
    }
  }

  static void set_strides(Instruction& instruction, const Index& index, const List<std::int64_t>& units) {
    for (const Digit& digit : index.digits) {
      for (std::size_t axis = 0; axis < units.size(); ++axis) {
        if (units[axis] < digit.unit || units[axis] >= digit.unit * digit.extent) continue;
        instruction.address.strides[axis] += digit.scale * (units[axis] / digit.unit);
        instruction.varies |= 1U << axis;
      }
    }
  }

  const Graph& graph_;
  Accesses& accesses_;
  const List<int>& group_of_;
  int id_;
  Group& group_;

  Kernel kernel_;
  Program program_;
  List<IndexId> addresses_;
  // They are dropped together.
  std::array<std::byte, 8 << 10> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::map<Read, int> registers_{&memory_};
  std::pmr::map<int, int> lookups_{&memory_};
  std::pmr::map<std::pair<Word, DType>, int> constants_{&memory_};
  std::pmr::set<int> computed_{&memory_};
};

}  // namespace

Kernel emit_program(const Graph& graph, Accesses& accesses, Placement& placement, int id) {
  return Emitter(graph, accesses, placement.group_of, id, placement.groups[id]).run();
}

}  // namespace weft::plan
