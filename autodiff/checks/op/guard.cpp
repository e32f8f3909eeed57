#include "autodiff/checks/op/guard.hpp"

#include <algorithm>

#include "core/graph/evaluation.hpp"
#include "core/scoped.hpp"
#include "core/text.hpp"

namespace weft::detail {
namespace {

constexpr auto all_set = std::byte{0xff}, all_clear = std::byte{0};

/// A tensor's memory between two margins.
class Fenced {
 public:
  Fenced(const TensorType& type, std::byte filling)
      : type_(type),
        filling_(filling),
        margin_(64 * std::clamp<std::int64_t>(bytes_of(type) / 64, 256, 16384)),
        whole_(std::make_shared<Buffer>(bytes_of(type) + 2 * margin_)) {
    std::fill_n(whole_->as<std::byte>(), whole_->bytes(), filling);
  }

  std::span<std::byte> bytes() const {
    return {whole_->as<std::byte>() + margin_, static_cast<std::size_t>(bytes_of(type_))};
  }
  std::span<std::byte> element(std::int64_t i) const {
    return bytes().subspan(i * size_of(type_.dtype), size_of(type_.dtype));
  }
  Tensor tensor() const { return make_input(type_, std::make_shared<Buffer>(bytes().data(), bytes_of(type_), whole_)); }
  bool is_untouched_at(std::int64_t i) const {
    return std::ranges::count(element(i), filling_) == size_of(type_.dtype);
  }

  /// The first place in a margin that was written, in elements from the tensor's first.
  std::optional<std::int64_t> breach() const {
    const std::int64_t size = size_of(type_.dtype);
    for (const std::int64_t start : {bytes_of(type_), -margin_}) {
      const std::byte* margin = bytes().data() + start;
      const std::int64_t intact =
          std::find_if(margin, margin + margin_, [&](std::byte byte) { return byte != filling_; }) - margin;
      if (intact < margin_) return start / size + intact / size;
    }
    return {};
  }

 private:
  TensorType type_;
  std::byte filling_;
  std::int64_t margin_;
  BufferPtr whole_;
};

class Guard {
 public:
  explicit Guard(const KernelLaunch& launch) : launch_(launch) {}

  void run() const {
    const std::vector<Fenced> first = attempt(all_set, all_set), cleared = attempt(all_set, all_clear);
    for_each_element([&](std::size_t output, std::int64_t i) {
      if (first[output].is_untouched_at(i) && cleared[output].is_untouched_at(i))
        complain(OpFault::unwritten, "leaves {} unwritten at {}", output, i);
    });
    const auto require_same = [&](const std::vector<Fenced>& other, OpFault kind, const char* cause) {
      for_each_element([&](std::size_t output, std::int64_t i) {
        if (std::ranges::equal(first[output].element(i), other[output].element(i))) return;
        if (!std::ranges::equal(first[output].element(i), attempt(all_set, all_set)[output].element(i)))
          complain(OpFault::threads, "gives {} other bits at {} when it runs again", output, i);
        complain(kind, cause, output, i);
      });
    };
    require_same(cleared, OpFault::unwritten,
                 "reads {} before it writes it, or adds to it, at {}; it starts uninitialised");
    require_same(attempt(all_clear, all_set), OpFault::out_of_bounds, "reads outside an input, which changes {} at {}");
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (is_wanted(i)) std::ranges::copy(first[i].bytes(), launch_.writes[i].begin());
    }
  }

 private:
  bool is_wanted(std::size_t output) const { return launch_.writes[output].data() != nullptr; }

  void for_each_element(const auto& visit) const {
    for (std::size_t output = 0; output < launch_.outputs.size(); ++output) {
      const std::int64_t count = is_wanted(output) ? numel(launch_.outputs[output].type.shape) : 0;
      for (std::int64_t i = 0; i < count; ++i) visit(output, i);
    }
  }

  [[noreturn]] void complain(OpFault kind, const std::string& deed) const {
    throw KernelFault(kind, fmt::format("the {} kernel {}", launch_.kernel, deed));
  }
  [[noreturn]] void complain(OpFault kind, const char* deed, std::size_t output, std::int64_t element) const {
    const auto& [name, type] = launch_.outputs[output];
    complain(kind, fmt::format(fmt::runtime(deed), name, coordinates_of(element, type.shape)));
  }

  std::vector<Fenced> attempt(std::byte around_inputs, std::byte in_outputs) const {
    std::vector<Fenced> inputs, outputs;
    Tensors reads;
    for (const Tensor& read : launch_.reads) {
      const Fenced& input = inputs.emplace_back(type_of(read), around_inputs);
      std::copy_n(node_of(read).result->as<std::byte>(), input.bytes().size(), input.bytes().begin());
      reads.push_back(input.tensor());
    }
    std::vector<std::span<std::byte>> writes;
    for (const KernelLaunch::Output& output : launch_.outputs) {
      const std::span<std::byte> bytes = outputs.emplace_back(output.type, in_outputs).bytes();
      writes.push_back(is_wanted(writes.size()) ? bytes : std::span<std::byte>());
    }
    launch_.run(reads, writes);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, type] = launch_.outputs[i];
      if (const std::optional<std::int64_t> place = outputs[i].breach())
        complain(OpFault::out_of_bounds,
                 fmt::format("writes {} {}: at place {} of its {} elements",
                             *place < 0 ? "before the start of" : "past the end of", name, *place, numel(type.shape)));
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::span<const std::byte> bytes = inputs[i].bytes();
      if (inputs[i].breach() ||
          !std::equal(bytes.begin(), bytes.end(), node_of(launch_.reads[i]).result->as<std::byte>()))
        complain(OpFault::out_of_bounds, "writes to a tensor that it may only read");
    }
    return outputs;
  }

  const KernelLaunch& launch_;
};

}  // namespace

void run_guarded(const KernelLaunch& launch) {
  // On this thread, so that a race cannot pass for a fault of memory.
  const TaskOrder in_order = {num_threads(), false};
  const Scoped order(task_order, task_order != nullptr ? task_order : &in_order);
  Guard(launch).run();
}

}  // namespace weft::detail
