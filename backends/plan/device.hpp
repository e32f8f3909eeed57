// What the planner asks of a backend.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <weft/sampling.hpp>

#include "backends/plan/ir/schedule.hpp"
#include "core/graph/types.hpp"
#include "core/memory/buffer.hpp"

namespace weft::plan {

using detail::Buffer;
using detail::BufferPtr;

/// The buffers and numbers of one launch. Every buffer is dense and row-major.
struct Bindings {
  std::span<Buffer* const> inputs, outputs;
  std::span<const Word> arguments;
};
/// A kernel, prepared once for a plan. It owns no tensors, and several threads may launch it at once.
struct Launch {
  std::function<void(const Bindings&)> run;
  /// Of the tables and the code that it holds, where those can grow with its work. The plan cache counts them.
  std::int64_t held_bytes = 0;
};

/// For held_bytes.
template <class... Vectors>
std::int64_t bytes_held_by(const Vectors&... vectors) {
  return static_cast<std::int64_t>((... + (vectors.capacity() * sizeof(typename Vectors::value_type))));
}

/// Of the scalar results that come back from a remote device unasked.
inline constexpr std::size_t most_results_brought_back = 8;

/// What the passes have to know of a backend.
struct Capabilities {
  enum class UserKernels : std::uint8_t { never, on_request, preferred };
  /// What a native kernel can take for a first input of f32: the bytes that it is a cast of, and a window of those or
  /// of floats.
  enum class Reading : std::uint8_t { dense, bytes, windows };

  const char* name;
  /// If so, its work is Programs, MatmulRequests and NativeRequests. If not, it is SinglePrimitives, unoptimised.
  bool takes_programs;
  /// When a CustomOp's kernel, which runs on the host, is to be used. On request means under Impl::fused.
  UserKernels user_kernels;
  /// Whether a Program's output may be the same buffer as one of its inputs.
  bool overwrites_inputs = false;
  /// How many buffers and arguments one Program may have in all, if there is a limit.
  std::optional<int> most_bindings = {};
  /// Whether a Program may take a mean, which must be finite even where the sum is not.
  bool takes_means = false;
  /// Whether a scatter-add that piles up on few places is to be made in f64.
  bool widens_scatters = false;
  /// Whether it also takes RowChains.
  bool chains_rows = false;
  /// Whether a product may read its operands as slices of larger buffers.
  bool reads_windows = false;
  Reading (*reading_of)(const NativeRequest& request) = [](const NativeRequest&) { return Reading::dense; };
  /// Whether its convolutions and pools also take, and prefer, images with the channels last.
  bool convolves_channels_last = false;
  /// Whether it has memory of its own, and launches that cost microseconds. If so, it also takes ProgramPacks.
  bool is_remote = false;
  /// Whether its scatter-adds have to take care that they give the same bits at every run.
  bool tallies_scatters = false;
};

class Device {
 public:
  virtual ~Device() = default;

  /// No other device has it, not even a later one at the same address.
  const std::uint64_t number = made_++;

  virtual Capabilities capabilities() const = 0;
  virtual bool has_native(const NativeRequest& request) const = 0;
  /// Whether a FinishedProduct may have this as its product. The native ones are convolutions.
  virtual bool takes_epilogue(const MatmulRequest&) const { return false; }
  virtual bool takes_epilogue(const NativeRequest&) const { return false; }
  /// For a kernel that can hand its result to an epilogue without storing it: the layout of that.
  virtual std::optional<Layout> delivers(const NativeRequest&) const { return {}; }
  /// Never a UserKernel or a ScanKernel. Gradients that has_native accepted one by one may come in one request.
  virtual Launch prepare(const Work& work) const = 0;

  virtual BufferPtr allocate(std::int64_t bytes) const { return detail::make_buffer(bytes); }
  /// Runs `launches`, which makes one evaluation's launches on this thread, and throws if any of them failed.
  virtual void run(const std::function<void()>& launches) const { launches(); }
  /// For a remote device, among the launches. A copy in between them would wait for those before it, so an input is
  /// sent ahead, and a result that the host is likely to read comes back when the run ends.
  virtual void send(Buffer&) const {}
  virtual void bring_back(Buffer&) const {}
  /// Waits for the launches so far, so that each can be timed.
  virtual void finish() const {}

 private:
  static inline std::atomic<std::uint64_t> made_ = 0;
};

}  // namespace weft::plan
