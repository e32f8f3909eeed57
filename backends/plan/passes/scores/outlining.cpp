// From some members of scores to a chain: they become a graph of their own, whose kernels are the stages.
#include <map>

#include "backends/plan/passes/fusion/group.hpp"
#include "backends/plan/passes/merging/merging.hpp"
#include "backends/plan/passes/passes.hpp"
#include "backends/plan/passes/scores/scores.hpp"

namespace weft::plan {
namespace {

using detail::divide_up;
using std::int64_t;

struct Outline {
  Graph body;
  std::map<int, int> outer_of;  ///< For its inputs and outputs.
};

/// What the chain computes besides its members: views, and masks that are too large to store.
std::set<int> find_copied(const Graph& graph, const Scores& scores, const List<int>& own,
                          const Capabilities& capabilities) {
  std::set<int> copied(own.begin(), own.end()), stored;
  List<int> pending;
  for (const int id : own) {
    for (const int input : graph[id].inputs) {
      if (scores.has(input)) continue;
      pending.push_back(input);
      if (graph[id].is<prim::Matmul>()) stored.insert(source_of_operand(graph, input, capabilities));
    }
  }
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    const Value& value = graph[id];
    const auto* map = value.as<prim::Map>();
    const bool is_cheap = value.is<prim::Random>() || (map != nullptr && !detail::is_costly(map->opcode));
    const bool is_copied = detail::is_view(value.op) || value.is<prim::Scalar, prim::Iota>() ||
                           (is_cheap && value.numel() >= scores.rows * scores.columns);
    if (is_copied && !stored.contains(id) && copied.insert(id).second)
      pending.insert(pending.end(), value.inputs.begin(), value.inputs.end());
  }
  return copied;
}

/// A division takes as long as a dozen products. The scale, and a softmax's total, have safe reciprocals.
void multiply_by_reciprocal(Graph& body, Value& value) {
  auto* map = std::get_if<prim::Map>(&value.op);
  if (map == nullptr || (map->opcode != Opcode::divide && map->opcode != Opcode::chain_divide)) return;
  const auto* dividend = body[value.inputs[0]].as<prim::Map>();
  const Value& divisor = body[value.inputs[1]];
  if (!divisor.is<prim::Scalar>() &&
      !(divisor.is<prim::Broadcast>() && dividend != nullptr && dividend->opcode == Opcode::exp))
    return;
  map->opcode = map->opcode == Opcode::divide ? Opcode::multiply : Opcode::chain_multiply;
  const int one = body.append({prim::Scalar{std::bit_cast<Word>(1.0), true}, value.type});
  value.inputs[1] = body.append({prim::Map{Opcode::divide}, value.type, {one, value.inputs[1]}});
}

Outline outline(const Graph& graph, const Scores& scores, const std::set<int>& copied, const List<int>& outputs) {
  Outline result;
  Graph& body = result.body;
  std::map<int, int> inner_of;
  for (const int id : copied) {
    Value value = graph[id];
    for (int& input : value.inputs) {
      if (!inner_of.contains(input)) {
        inner_of[input] = body.append({prim::Input{}, graph[input].type, {}, body.bound_buffers++});
        result.outer_of[inner_of[input]] = input;
      }
      input = inner_of[input];
    }
    if (value.is<prim::Matmul>() && is_transposed_reader(graph, scores, id)) {
      value.type = transposed(graph, id).type;
      value.inputs = {body.append(transposed(body, value.inputs[1])), body.append(transposed(body, value.inputs[0]))};
    }
    if (scores.has(id)) multiply_by_reciprocal(body, value);
    inner_of[id] = body.append(std::move(value));
  }
  for (const int id : outputs) result.outer_of[body.outputs.emplace_back(inner_of[id])] = id;
  return result;
}

/// Gives it a loop for the rows and one for the columns, and checks that it reads and writes the chain's own buffers
/// only at its own place.
bool suit_program(Kernel& kernel, const Members& members, const Scores& scores) {
  auto& program = std::get<Program>(kernel.work);
  const int64_t all_rows = scores.matrices * scores.rows, columns = positions_of(program) / all_rows;
  if (positions_of(program) != all_rows && positions_of(program) != all_rows * scores.columns) return false;
  List<int64_t> loops;
  for (int64_t axis = 0, left = scores.matrices; left > 1; ++axis) {
    loops.push_back(std::min(left, program.extents[axis]));
    if (left % loops.back() != 0) return false;
    left /= loops.back();
  }
  loops.insert(loops.end(), {scores.rows, columns});
  std::optional<Program> finer = with_loops(program, loops);
  if (!finer) return false;
  program = *std::move(finer);
  return std::ranges::all_of(program.code, [&](const Instruction& access) {
    const bool writes = is_effect(access.action);
    if (access.buffer < 0 || (!writes && !members.writes(kernel.inputs[access.buffer]))) return true;
    const int64_t size = (writes ? program.output_sizes : program.input_sizes)[access.buffer];
    if (size != all_rows && size != positions_of(program)) return false;
    if (access.action == Action::store && size != positions_of(program)) return false;
    List<int64_t> own = loops;
    own.back() = size / all_rows;
    return access.address == dense_address(own);
  });
}

/// An odd number of cache lines, so that the rows do not compete for the same sets.
void spread_rows(RowChain& chain, int64_t columns) {
  constexpr int64_t line = 16;
  const int64_t pitch = chain.scores->pitch = (divide_up(columns, line) | 1) * line;
  const auto is_wide = [&](int buffer) {
    return buffer >= chain.first_local && chain.local_row_bytes[buffer - chain.first_local] >= columns;
  };
  const auto spread = [&](int64_t& stride) { stride = stride < columns ? stride : stride / columns * pitch; };
  for (RowChain::Stage& stage : chain.stages) {
    if (auto* product = std::get_if<MatmulRequest>(&stage.work)) {
      for (int axis = 0; is_wide(stage.inputs[0]) && axis < detail::rank_of(product->a_strides); ++axis)
        spread(detail::ShapeAccess::at(product->a_strides, axis));
      continue;
    }
    auto& program = std::get<Program>(stage.work);
    for (Instruction& access : program.code) {
      if (access.buffer >= 0 && is_wide((is_effect(access.action) ? stage.outputs : stage.inputs)[access.buffer]))
        std::ranges::for_each(access.address.strides, spread);
    }
    for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
      if (is_wide(stage.inputs[i])) spread(program.input_sizes[i]);
    }
    for (std::size_t i = 0; i < stage.outputs.size(); ++i) {
      if (is_wide(stage.outputs[i])) spread(program.output_sizes[i]);
    }
  }
  std::ranges::for_each(chain.local_row_bytes, spread);
}

}  // namespace

Value transposed(const Graph& graph, int id) {
  const int rank = detail::rank_of(graph[id].type.shape);
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) axes = detail::appended(axes, axis < rank - 2 ? axis : 2 * rank - 3 - axis);
  return {prim::Permute{axes}, {permuted(graph[id].type.shape, axes), graph[id].type.dtype}, {id}};
}

std::optional<Kernel> chain_for(const Graph& graph, const Scores& scores, const List<int>& readers,
                                const List<int>& members, const List<int>& wanted, const Capabilities& capabilities) {
  List<int> own = members, outputs = wanted;
  for (List<int>* list : {&own, &outputs}) list->insert(list->end(), readers.begin(), readers.end());
  const auto [body, outer_of] = outline(graph, scores, find_copied(graph, scores, own, capabilities), outputs);
  Schedule schedule = fuse(body, capabilities);
  const List<int> reads = count_readers(body, schedule);
  Members stages = {{}, reads};
  for (const Kernel& kernel : schedule.kernels) stages.kernels.push_back(&kernel);
  for (Kernel& kernel : schedule.kernels) {
    const bool is_program = std::holds_alternative<Program>(kernel.work);
    if (is_program ? !suit_program(kernel, stages, scores) : stages.writes(kernel.inputs[1])) return {};
    if (!is_program && stages.writes(kernel.inputs[0]) != stages.is_read_by_others(kernel.outputs[0])) return {};
  }

  // A band has rows enough to repay fetching the keys, and ends where a vector of columns does.
  constexpr int64_t most_rows = 48, row_unit = 16;
  const int64_t height = divide_up(divide_up(scores.rows, divide_up(scores.rows, most_rows)), row_unit) * row_unit;
  Kernel kernel = as_chain(body, stages, {scores.matrices, scores.rows, std::min(height, scores.rows)});
  for (const Kernel* stage : stages.kernels)
    kernel.arguments.insert(kernel.arguments.end(), stage->arguments.begin(), stage->arguments.end());
  for (List<int>* ids : {&kernel.inputs, &kernel.outputs}) {
    for (int& id : *ids) id = outer_of.at(id);
  }
  auto& chain = std::get<RowChain>(kernel.work);
  chain.scores = {scores.columns};
  spread_rows(chain, scores.columns);
  return kernel;
}

}  // namespace weft::plan
