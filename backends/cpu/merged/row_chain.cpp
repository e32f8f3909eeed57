#include <algorithm>
#include <deque>
#include <numeric>

#include "backends/cpu/matmul/row_products.hpp"
#include "backends/cpu/merged/boxed_program.hpp"
#include "backends/cpu/merged/merged.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using plan::Buffer;
using plan::RowChain;
using std::int64_t;

/// After each local, so that a routine can read its last vector in place.
constexpr int64_t local_slack_bytes = 128;

class Chain {
 public:
  explicit Chain(RowChain chain) : chain_(std::move(chain)), programs_(chain_.stages.size()) {
    for (const int64_t row_bytes : chain_.local_row_bytes) {
      constexpr int64_t line = 64;
      local_starts_.push_back(local_starts_.back() + local_slack_bytes +
                              detail::divide_up(row_bytes * chain_.bands.height, line) * line);
    }
    for (std::size_t i = 0; i < programs_.size(); ++i) {
      const RowChain::Stage& stage = chain_.stages[i];
      const auto* program = std::get_if<plan::Program>(&stage.work);
      if (program == nullptr) continue;
      const auto is_in_local = [&](const plan::Instruction& access) {
        return access.buffer >= 0 && is_local((is_effect(access.action) ? stage.outputs : stage.inputs)[access.buffer]);
      };
      programs_[i] = std::make_unique<BoxedProgram>(*program, cut_axes(*program), stage.arguments, is_in_local);
    }
  }

  int64_t held_bytes() const {
    int64_t bytes = 0;
    for (const auto& program : programs_) bytes += program ? program->held_bytes(2) : 0;
    return bytes;
  }

  void run(const plan::Bindings& bindings) const {
    std::vector<std::optional<RowProducts>> products(chain_.stages.size());
    for (std::size_t i = 0; i < products.size(); ++i) {
      const RowChain::Stage& stage = chain_.stages[i];
      if (const auto* request = std::get_if<plan::MatmulRequest>(&stage.work)) {
        const bool is_given = stage.inputs[1] < std::ssize(bindings.inputs);
        products[i].emplace(*request, is_given ? bindings.inputs[stage.inputs[1]]->host() : nullptr);
      }
    }
    const plan::Bands& bands = chain_.bands;
    parallel_for(bands.outer * bands.per_group(), task_cycles, [&](Interval own) {
      Task task(*this, bindings);
      for (int64_t band = own.first; band < own.last; ++band) {
        const int64_t group = band / bands.per_group() * bands.rows, first = band % bands.per_group() * bands.height;
        const Interval rows = {group + first, group + std::min(first + bands.height, bands.rows)};
        for (std::size_t i = 0; i < products.size(); ++i) {
          if (const std::optional<RowProducts>& product = products[i]) {
            task.multiply(chain_.stages[i], *product, rows);
          } else {
            task.run_program(chain_.stages[i], *programs_[i], rows);
          }
        }
      }
    });
  }

 private:
  class Task {
   public:
    Task(const Chain& owner, const plan::Bindings& bindings)
        : owner_(owner), bindings_(bindings), scratch_(owner.local_starts_.back()) {
      buffers_.assign(bindings.inputs.begin(), bindings.inputs.end());
      buffers_.insert(buffers_.end(), bindings.outputs.begin(), bindings.outputs.end());
      const std::vector<int64_t>& starts = owner.local_starts_;
      for (std::size_t i = 0; i + 1 < starts.size(); ++i)
        buffers_.push_back(
            &locals_.emplace_back(scratch_.as<std::byte>() + starts[i], starts[i + 1] - starts[i], nullptr));
    }

    void run_program(const RowChain::Stage& stage, const BoxedProgram& boxed, Interval rows) {
      bound_.clear();
      for (const int buffer : stage.inputs) bound_.push_back(buffers_[buffer]);
      for (const int buffer : stage.outputs) bound_.push_back(buffers_[buffer]);
      const auto own = bindings_.arguments.subspan(stage.first_argument, stage.arguments);
      arguments_.assign(own.begin(), own.end());
      extents_.clear();
      // `unit` is the positions in one turn of an axis's loop.
      const plan::Program& program = std::get<plan::Program>(stage.work);
      int64_t unit = positions_of(program);
      const int64_t per_row = unit / owner_.chain_.bands.all_rows();
      for (const int64_t extent : std::span(program.extents).first(owner_.cut_axes(program))) {
        unit /= extent;
        arguments_.push_back(rows.first * per_row / unit % extent);
        extents_.push_back(std::max<int64_t>(length(rows) * per_row / unit, 1));
      }
      const std::span bound(bound_);
      boxed.run(extents_, {bound.first(stage.inputs.size()), bound.last(stage.outputs.size()), arguments_});
    }

    void multiply(const RowChain::Stage& stage, const RowProducts& products, Interval rows) const {
      const auto operand = [&](int buffer) -> RowProducts::Operand {
        const bool is_local = owner_.is_local(buffer);
        const int64_t row_bytes = is_local ? owner_.chain_.local_row_bytes[buffer - owner_.chain_.first_local] : 0;
        return {buffers_[buffer]->host(), rows.first * row_bytes};
      };
      const int64_t per_row = products.rows() / owner_.chain_.bands.all_rows();
      products.multiply({rows.first * per_row, rows.last * per_row}, operand(stage.inputs[0]), operand(stage.inputs[1]),
                        operand(stage.outputs[0]));
    }

   private:
    const Chain& owner_;
    const plan::Bindings& bindings_;
    detail::Scratch scratch_;
    std::deque<Buffer> locals_;
    std::vector<Buffer*> buffers_, bound_;
    std::vector<plan::Word> arguments_;
    std::vector<int64_t> extents_;
  };

  /// How many of a program's outer loops the rows span.
  int cut_axes(const plan::Program& program) const {
    int axes = 0;
    for (int64_t shares = 1; shares < chain_.bands.all_rows();) shares *= program.extents[axes++];
    return axes;
  }
  bool is_local(int buffer) const { return buffer >= chain_.first_local; }

  RowChain chain_;
  std::vector<std::unique_ptr<BoxedProgram>> programs_;  // Null for a product.
  std::vector<int64_t> local_starts_ = {0};
};

// A routine reads in place only what lies within a buffer's size.
RowChain with_sizes_of_locals(RowChain chain) {
  for (RowChain::Stage& stage : chain.stages) {
    auto* program = std::get_if<plan::Program>(&stage.work);
    if (program == nullptr) continue;
    for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
      int64_t& size = program->input_sizes[i];
      if (stage.inputs[i] >= chain.first_local)
        size = size / chain.bands.all_rows() * chain.bands.height + local_slack_bytes / int64_t{sizeof(double)};
    }
  }
  return chain;
}

}  // namespace

plan::Launch prepare_row_chain(const RowChain& chain) {
  const auto prepared = std::make_shared<const Chain>(with_sizes_of_locals(chain));
  return {[prepared](const plan::Bindings& bindings) { prepared->run(bindings); }, prepared->held_bytes()};
}

}  // namespace weft::cpu
