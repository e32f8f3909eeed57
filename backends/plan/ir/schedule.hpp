// What the passes make of a graph: kernels in the order in which they run, and the buffers that they bind.
#pragma once

#include <optional>
#include <utility>
#include <variant>

#include "backends/plan/ir/graph.hpp"
#include "backends/plan/ir/program.hpp"

namespace weft::plan {

/// A Call, or some of its first derivatives. The kernel writes every element of its outputs, which start
/// uninitialised. Calls with an empty input or result are inlined instead, so neither is empty here.
struct NativeRequest {
  detail::DefinitionPtr definition;
  /// The op's inputs. A gradient's launch binds the cotangent after them; for a linear op, nullptr stands in
  /// for the input.
  List<TensorType> inputs;
  TensorType result;  ///< Of the op, and so of the cotangent.
  /// Empty for the op itself. Else the inputs whose gradients are the outputs, in rising order.
  List<int> wrt;
  bool rounds = false;  ///< See prim::Call.
  /// If not empty, the first input is a window of its buffer, with these strides and this start. Its rows are dense.
  Shape strides = {};
  Address start = {};
};

/// For a Call of the op itself or of one first derivative.
NativeRequest native_request(const Graph& graph, const Value& call);

/// output[batch..., m, n] = inputs[0][batch..., m, k] x inputs[1][batch..., k, n]. No size is 0.
struct MatmulRequest {
  DType dtype;
  Shape batch;
  std::int64_t m, n, k;
  /// In elements, for each batch axis (0 if broadcast) and then the rows and the columns. Of the last two, one is
  /// 1 and the other is at least the size of that one's axis.
  Shape a_strides, b_strides;
  bool rounds = false;  ///< See prim::Matmul.
  /// Where each operand starts: a constant, and the launch's arguments. Only for Capabilities::reads_windows.
  std::array<Address, 2> starts = {};
  /// If so, b is one matrix that is likely to be read again unchanged.
  bool has_weight = false;
};

/// `outer` times `rows` rows, taken `height` at a time. No band has rows from two of the `outer` groups.
struct Bands {
  std::int64_t outer, rows, height;

  std::int64_t all_rows() const { return outer * rows; }
  std::int64_t per_group() const { return detail::divide_up(rows, height); }
};

/// Kernels that run together, a band of rows at a time, so that what passes between them stays in the cache. A row is
/// an equal share of every buffer that a stage writes, and is made from that same row of what earlier stages wrote.
struct RowChain {
  struct Stage {
    std::variant<Program, MatmulRequest> work;
    /// Buffers are numbered through the kernel's inputs, its outputs, and then the locals.
    List<int> inputs, outputs;
    int first_argument, arguments;  ///< Its share of the kernel's.
  };
  /// For a chain whose groups are matrices of scores: see chain_scores. A product either makes scores, or has them as
  /// its first factor. If it has them transposed, its result is a sum over the bands. A program's last loop has the
  /// columns.
  struct Scores {
    std::int64_t columns;
    std::int64_t pitch = 0;  ///< From one row of scores to the next, in elements.
    /// If so, the kernel binds two more inputs, after those that are numbered: the first and the last column that each
    /// row needs, as i32.
    bool has_spans = false;
  };
  List<Stage> stages;
  Bands bands;
  int first_local = 0;
  /// Values that only stages read exist for one band at a time. These are a row's bytes in each of their buffers.
  List<std::int64_t> local_row_bytes = {};
  std::optional<Scores> scores = {};
};

/// A product that runs an elementwise program on each block of its result, while that is still in the cache.
struct FinishedProduct {
  /// It binds the kernel's first inputs. A sampler or a filter can stand here too.
  std::variant<MatmulRequest, NativeRequest> product;
  /// Its loops are a matmul's matrices, rows and columns, or else images, and channels and pixels in their order. It
  /// binds the product's result and then the kernel's other inputs, and the kernel's first outputs.
  Program epilogue;
  /// The output that the product writes: one that the epilogue then overwrites, or the last. -1 if it writes none.
  int result;
  int arguments;  ///< How many the epilogue binds: the kernel's last.
};

/// Programs that share a launch. None reads what another writes.
struct ProgramPack {
  struct Member {
    Program program;
    List<int> inputs, outputs, arguments;  ///< Which of the kernel's each of its own is.
  };
  List<Member> members;
};

/// A CustomOp's kernel, found among the evaluation's supplies so that no plan keeps what it captured.
struct UserKernel {
  int binding;
  List<TensorType> inputs;
  List<int> results;                    ///< Which of the op's results each output is.
  detail::DefinitionPtr own = nullptr;  ///< In place of the binding, for an op that runs on the host only.
};
/// A scan, which is found in the same way unless a decomposition made it. Its body has a plan of its own.
struct ScanKernel {
  int binding;
  List<int> results;
  detail::DefinitionPtr own = nullptr;
};
/// One primitive alone, as the reference backend runs it. A bound value's arguments are the launch's.
struct SinglePrimitive {
  Value value;
  List<TensorType> inputs;
};

using Work = std::variant<Program, MatmulRequest, NativeRequest, RowChain, FinishedProduct, ProgramPack, UserKernel,
                          ScanKernel, SinglePrimitive>;

/// A chain that is made before fusion stands in the graph as a Call for each of its outputs, in order.
struct ChainCall final : detail::Definition {
  ChainCall(Work work, List<int> arguments) : work(std::move(work)), arguments(std::move(arguments)) {}

  std::string name() const override { return "scores"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override { key.add(this); }

  Work work;
  List<int> arguments;
};
/// Null for any other value.
const ChainCall* chain_of(const Value& value);

/// Whether it counts in Stats::native_kernels.
bool is_native(const Work& work);
/// Only for work that has programs, which take time and memory to prepare. It adds the same only for equal work.
bool add_sharing_key(Key& key, const Work& work);

struct Kernel {
  Work work;
  /// The values whose buffers it binds; -1 binds nullptr.
  List<int> inputs = {}, outputs = {};
  /// Which of the evaluation's arguments it gets.
  List<int> arguments = {};
  /// Every value that it computes, stored or not. Those of a Program or a pack are in rising order.
  List<int> values = {};
  /// It depends only on kernels of higher tiers, so those of one tier may run in any order.
  int tier = 0;
};

/// For the Calls that are results of one scan.
Kernel scan_kernel(const Graph& graph, const List<int>& calls);

struct Schedule {
  List<Kernel> kernels;  ///< In the order in which they run.
  /// For each value, the one whose buffer it shares, as a reshape or an update in place; else itself.
  List<int> storage;
};

/// Calls visit(value) for the owner of each buffer whose contents the kernel needs.
template <class Visit>
void for_each_need(const Kernel& kernel, const List<int>& storage, const Visit& visit) {
  for (const int input : kernel.inputs) {
    if (input >= 0) visit(storage[input]);
  }
  for (const int output : kernel.outputs) {
    if (storage[output] != output) visit(storage[output]);
  }
}

/// For each value, how many kernels need it. Being an output of the graph counts once.
List<int> count_readers(const Graph& graph, const Schedule& schedule);

/// After kernels were added or merged: gives each the lowest tier that its readers allow.
void assign_tiers(Schedule& schedule);

/// A slot holds one buffer during a run. The evaluation's own come first, then the graph's tables.
struct KernelSlots {
  List<int> inputs, outputs;
  /// Those that no later kernel reads.
  List<int> released;
  /// Pairs of an output and a released input whose buffer it may take over, if nothing else holds that.
  List<std::pair<int, int>> overwrites;
};

struct Allocation {
  List<KernelSlots> kernels;      ///< One for each of the schedule's.
  List<std::int64_t> slot_bytes;  ///< 0 for a slot that starts with its buffer.
  List<int> outputs;              ///< The slots of the graph's.
};

}  // namespace weft::plan
