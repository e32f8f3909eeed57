#include <algorithm>
#include <map>
#include <numeric>

#include "backends/plan/passes/merging/merging.hpp"
#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

using detail::divide_up;
using std::int64_t;

// In elements of the widest buffer: what a band should have, which is about a task's work, and the most that the cache
// holds several of.
constexpr int64_t band_elements = 16 << 10, most_band_elements = 64 << 10;
// A product needs this many rows in a band to repay fetching its second factor, and bands enough to fill the threads.
constexpr int64_t fewest_product_rows = 48, fewest_product_bands = 16;
// A band with a product may be larger: long attention still saves all its scores' memory. Every band reads the second
// factor, which must thus stay in the last-level cache.
constexpr int64_t most_product_band_elements = 512 << 10, most_factor_elements = 1 << 20;
constexpr std::size_t most_stages = 24;
// A program may compute this many values once for all its rows. Every band will repeat them.
constexpr int most_repeated_instructions = 8;

/// The ways to cut a kernel into rows, as the sizes of nested loops. With {4, 6}: into 2 or 4 equal rows, or each of
/// four into 2, 3 or 6.
using RowLoops = List<int64_t>;

/// Those that two kernels share. {4, 6} and {12, 5} give {4, 3}.
RowLoops common_loops(RowLoops a, RowLoops b) {
  RowLoops common;
  for (std::size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    const int64_t size = std::gcd(a[i], b[j]);
    if (size > 1) common.push_back(size);
    a[i] /= size;
    b[j] /= size;
    if (a[i] > 1 && b[j] > 1) break;
    i += a[i] == 1 ? 1 : 0;
    j += b[j] == 1 ? 1 : 0;
  }
  return common;
}

// An access whose stride times its loop's positions is the buffer's size stays within its own share of the buffer,
// whatever else its address has, since it would otherwise pass the end in the last share.
RowLoops row_loops(const Program& program, const Kernel& kernel, const Members& members) {
  if (std::ranges::count(program.code, Action::accumulate, &Instruction::action) > 0) return {};
  RowLoops loops;
  for (int64_t axis = 0, shares = 1; axis < std::ssize(program.extents); ++axis) {
    shares *= program.extents[axis];
    int repeated = 0;
    for (const Instruction& instruction : program.code) {
      const bool is_write = is_effect(instruction.action);
      if (is_write || (instruction.action == Action::load && members.writes(kernel.inputs[instruction.buffer]))) {
        const int64_t size = (is_write ? program.output_sizes : program.input_sizes)[instruction.buffer];
        if (instruction.address.strides[axis] * shares != size) return loops;
      }
      const bool is_same_for_all_rows = instruction.varies >> axis != 0 && (instruction.varies >> axis & 1) == 0;
      if (instruction.action == Action::map && is_same_for_all_rows) ++repeated;
    }
    if (repeated > most_repeated_instructions) break;
    loops.push_back(program.extents[axis]);
  }
  return loops;
}

bool has_matrices_in_order(const Shape& batch, const Shape& strides, int64_t matrix_size) {
  for (int axis = detail::rank_of(batch) - 1; axis >= 0; matrix_size *= batch[axis--]) {
    if (batch[axis] > 1 && strides[axis] != matrix_size) return false;
  }
  return true;
}

RowLoops row_loops(const Graph& graph, const MatmulRequest& request, const Kernel& kernel, const Members& members) {
  const auto& [dtype, batch, m, n, k, a_strides, b_strides, rounds, starts, has_weight] = request;
  const bool makes_a = members.writes(kernel.inputs[0]), makes_b = members.writes(kernel.inputs[1]);
  const auto is_share_of = [&](int input, const Shape& strides, int64_t rows, int64_t columns) {
    if (graph[kernel.inputs[input]].numel() != detail::numel(batch) * rows * columns) return false;
    const bool is_dense = (strides[-2] == columns && strides[-1] == 1) || (strides[-2] == 1 && strides[-1] == rows);
    return is_dense && has_matrices_in_order(batch, strides, rows * columns);
  };
  if (m < fewest_product_rows || k * n > most_factor_elements) return {};
  // A weight's gradient, whose bands would each take a few columns from every row of a.
  if (!makes_a && a_strides[-1] != 1 && detail::numel(batch) == 1) return {};
  if ((makes_a && !is_share_of(0, a_strides, m, k)) || (makes_b && !is_share_of(1, b_strides, k, n))) return {};
  const bool needs_whole_matrices = makes_b || (makes_a && a_strides[-2] != k);
  return {detail::numel(batch) * (needs_whole_matrices ? 1 : m)};
}

std::optional<Bands> choose_bands(const Graph& graph, const Members& members) {
  RowLoops loops;
  int64_t widest = 0, product_rows = 0;  // The most elements of any result, and the fewest rows of any product.
  for (const Kernel* kernel : members.kernels) {
    RowLoops own;
    if (const auto* program = std::get_if<Program>(&kernel->work)) {
      own = row_loops(*program, *kernel, members);
      widest = std::max(widest, positions_of(*program));
    } else if (const auto* product = std::get_if<MatmulRequest>(&kernel->work)) {
      own = row_loops(graph, *product, *kernel, members);
      const int64_t rows = detail::numel(product->batch) * product->m;
      widest = std::max(widest, graph[kernel->outputs[0]].numel());
      product_rows = product_rows == 0 ? rows : std::min(product_rows, rows);
    }
    loops = common_loops(kernel == members.kernels[0] ? own : loops, own);
  }

  std::optional<Bands> chosen;
  int64_t outer = 1;
  for (const int64_t rows : loops) {
    const int64_t all_rows = outer * rows, row_elements = widest / all_rows;
    const int64_t least = product_rows > 0 ? divide_up(fewest_product_rows * all_rows, product_rows) : 1;
    int64_t count = divide_up(rows, std::max(band_elements / row_elements, least));
    // A number that threads share evenly.
    const int64_t unit = product_rows > 0 && outer == 1 ? fewest_product_bands : std::min<int64_t>(count, 2);
    if (divide_up(count, unit) * unit * least <= rows) {
      count = divide_up(count, unit) * unit;
    } else if (count > unit) {
      count -= count % unit;
    }
    const Bands bands = {outer, rows, divide_up(rows, count)};
    const bool suits_products = rows >= least && outer * count >= fewest_product_bands &&
                                bands.height * row_elements <= most_product_band_elements;
    if (product_rows > 0 ? suits_products : bands.height * row_elements <= most_band_elements) chosen = bands;
    if (row_elements <= band_elements) break;
    outer = all_rows;
  }
  return chosen;
}

bool can_start_chain(const Kernel& kernel) {
  const auto* program = std::get_if<Program>(&kernel.work);
  return program != nullptr ? program->reduced != 0 : std::holds_alternative<MatmulRequest>(kernel.work);
}

}  // namespace

Kernel as_chain(const Graph& graph, const Members& members, const Bands& bands) {
  RowChain chain = {{}, bands};
  Kernel merged = {.work = {}};
  std::map<int, int> buffer_of;
  std::map<int, const Kernel*> last_reader;
  for (const Kernel* kernel : members.kernels) {
    for (const int input : kernel->inputs) {
      last_reader[input] = kernel;
      if (!members.writes(input) && buffer_of.try_emplace(input, merged.inputs.size()).second)
        merged.inputs.push_back(input);
    }
  }
  for (const Kernel* kernel : members.kernels) {
    for (const int output : kernel->outputs) {
      if (!members.is_read_by_others(output)) continue;
      buffer_of.try_emplace(output, buffer_of.size());
      merged.outputs.push_back(output);
    }
  }
  chain.first_local = static_cast<int>(buffer_of.size());

  std::multimap<int64_t, int> spare_locals;  // By a row's bytes.
  const auto take_local = [&](int value) {
    const int64_t bytes = detail::bytes_of(graph[value].type) / chain.bands.all_rows();
    if (const auto spare = spare_locals.extract(bytes)) return spare.mapped();
    chain.local_row_bytes.push_back(bytes);
    return chain.first_local + static_cast<int>(chain.local_row_bytes.size()) - 1;
  };
  int arguments = 0;
  for (const Kernel* kernel : members.kernels) {
    RowChain::Stage stage = {{}, {}, {}, arguments, static_cast<int>(kernel->arguments.size())};
    arguments += stage.arguments;
    if (const auto* program = std::get_if<Program>(&kernel->work)) {
      stage.work = *program;
    } else {
      stage.work = std::get<MatmulRequest>(kernel->work);
    }
    for (const int output : kernel->outputs) {
      if (!buffer_of.contains(output)) buffer_of[output] = take_local(output);
      stage.outputs.push_back(buffer_of[output]);
    }
    for (const int input : kernel->inputs) {
      const int buffer = stage.inputs.emplace_back(buffer_of[input]);
      if (buffer < chain.first_local || last_reader[input] != kernel) continue;
      last_reader[input] = nullptr;
      spare_locals.emplace(chain.local_row_bytes[buffer - chain.first_local], buffer);
    }
    chain.stages.push_back(std::move(stage));
  }
  merged.work = std::move(chain);
  return merged;
}

Schedule chain_rows(const Graph& graph, Schedule schedule) {
  const auto accepts = [&](const Members& members) {
    return can_start_chain(*members.kernels[0]) && members.kernels.size() <= most_stages &&
           choose_bands(graph, members);
  };
  return merge_kernels(graph, std::move(schedule), {accepts, [&](const Members& members) {
                                                      return as_chain(graph, members,
                                                                      choose_bands(graph, members).value());
                                                    }});
}

}  // namespace weft::plan
