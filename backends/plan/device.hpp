// What the planner asks of a backend that runs kernels.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backends/plan/program.hpp"
#include "core/buffer.hpp"
#include "core/types.hpp"

namespace weft::plan {

using detail::Buffer;
using detail::BufferPtr;
using detail::TensorType;

/// The buffers and numbers of one launch. Every buffer is dense and row-major.
struct Bindings {
  std::span<Buffer* const> inputs, outputs;
  std::span<const Word> arguments;
};
/// A kernel, prepared once for a plan. It owns no tensors, and several threads may launch it at once.
using Launch = std::function<void(const Bindings&)>;

/// A Call, or some of its first derivatives. The kernel writes every element of its outputs, which start
/// uninitialised. Calls with an empty input or result are expanded instead, so neither is empty here.
struct NativeRequest {
  detail::DefinitionPtr definition;
  /// The op's inputs. A gradient's launch binds the cotangent after them; for a linear op, nullptr stands in
  /// for the input.
  std::vector<TensorType> inputs;
  TensorType result;  ///< Of the op, and so of the cotangent.
  /// Empty for the op itself. Else the inputs whose gradients are the outputs, in rising order.
  std::vector<int> wrt;
};

/// output[batch..., m, n] = inputs[0][batch..., m, k] x inputs[1][batch..., k, n]. No size is 0.
struct MatmulRequest {
  DType dtype;
  Shape batch;
  std::int64_t m, n, k;
  /// In elements, for each batch axis (0 if broadcast) and then the rows and the columns. Of the last two, one is
  /// 1 and the other is at least the size of that one's axis.
  Shape a_strides, b_strides;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual bool has_native(const NativeRequest& request) const = 0;
  /// Gradients that has_native accepted one by one may come here together.
  virtual Launch prepare(const NativeRequest& request) const = 0;
  virtual Launch prepare(const MatmulRequest& request) const = 0;
  virtual Launch prepare(const Program& program) const = 0;

  /// How many buffers and arguments one Program may have in all, if there is a limit.
  virtual std::optional<int> most_bindings() const { return {}; }

  virtual BufferPtr allocate(std::int64_t bytes) const = 0;
  /// Runs `launches`, which makes one evaluation's launches on this thread, and throws if any of them failed.
  virtual void run(const std::function<void()>& launches) const { launches(); }
};

}  // namespace weft::plan
