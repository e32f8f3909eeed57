#include <algorithm>

#include "backends/cpu/interpret/program.hpp"
#include "backends/cpu/products/merged.hpp"
#include "backends/cpu/products/row_products.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using plan::RowChain;
using std::int64_t;

class Chain {
 public:
  explicit Chain(RowChain chain) : chain_(std::move(chain)), programs_(chain_.stages.size()) {
    for (const int64_t row_bytes : chain_.local_row_bytes) {
      constexpr int64_t line = 64;
      local_starts_.push_back(local_starts_.back() +
                              (detail::divide_up(row_bytes * chain_.bands.height, line) | 1) * line);
    }
    for (std::size_t i = 0; i < programs_.size(); ++i) {
      const auto* program = std::get_if<plan::Program>(&chain_.stages[i].work);
      if (program == nullptr) continue;
      const Region band = region_of(*program, {0, chain_.bands.height});
      std::vector<int64_t> extents(cut_axes(*program));
      std::ranges::transform(band.begin(), band.begin() + std::ssize(extents), extents.begin(), length);
      programs_[i] = std::make_unique<const PreparedProgram>(*program, extents);
    }
  }

  int64_t held_bytes() const {
    int64_t bytes = 0;
    for (const auto& program : programs_) bytes += program ? program->held_bytes() : 0;
    return bytes;
  }

  void run(const plan::Bindings& bindings) const {
    std::vector<std::optional<RowProducts>> products(chain_.stages.size());
    std::vector<const Runner*> runners(chain_.stages.size());
    for (std::size_t i = 0; i < products.size(); ++i) {
      const RowChain::Stage& stage = chain_.stages[i];
      if (const auto* request = std::get_if<plan::MatmulRequest>(&stage.work)) {
        const bool is_given = stage.inputs[1] < std::ssize(bindings.inputs);
        products[i].emplace(*request, is_given ? bindings.inputs[stage.inputs[1]]->host() : nullptr);
      } else {
        runners[i] = &programs_[i]->runner_for(bindings.arguments.subspan(stage.first_argument));
      }
    }
    const plan::Bands& bands = chain_.bands;
    parallel_for(bands.outer * bands.per_group(), task_cycles, [&](Interval own) {
      const detail::Scratch locals(local_starts_.back());
      std::vector<Memory> bound;
      for (int64_t band = own.first; band < own.last; ++band) {
        const int64_t group = band / bands.per_group() * bands.rows, first = band % bands.per_group() * bands.height;
        const Interval rows = {group + first, group + std::min(first + bands.height, bands.rows)};
        for (std::size_t i = 0; i < products.size(); ++i) {
          const RowChain::Stage& stage = chain_.stages[i];
          bound.clear();
          for (const auto* buffers : {&stage.inputs, &stage.outputs}) {
            for (const int buffer : *buffers) bound.push_back(memory_of(buffer, bindings, locals, rows));
          }
          if (const std::optional<RowProducts>& product = products[i]) {
            const auto operand = [&](int k) { return RowProducts::Operand{bound[k].data, bound[k].lacking_bytes}; };
            const int64_t per_row = product->rows() / bands.all_rows();
            product->multiply({rows.first * per_row, rows.last * per_row}, operand(0), operand(1), operand(2));
          } else {
            runners[i]->run(region_of(std::get<plan::Program>(stage.work), rows), bound,
                            bindings.arguments.subspan(stage.first_argument));
          }
        }
      }
    });
  }

 private:
  /// A local has only the band's rows.
  Memory memory_of(int buffer, const plan::Bindings& bindings, const detail::Scratch& locals, Interval rows) const {
    if (const int local = buffer - chain_.first_local; local >= 0)
      return {locals.as<std::byte>() + local_starts_[local], rows.first * chain_.local_row_bytes[local]};
    const int64_t output = buffer - std::ssize(bindings.inputs);
    return {(output < 0 ? bindings.inputs[buffer] : bindings.outputs[output])->as<std::byte>()};
  }

  Region region_of(const plan::Program& program, Interval rows) const {
    Region region = all_positions_of(program);
    int64_t unit = positions_of(program);  // The positions in one turn of an axis's loop.
    const int64_t per_row = unit / chain_.bands.all_rows();
    for (int axis = 0; axis < cut_axes(program); ++axis) {
      unit /= program.extents[axis];
      region[axis].first = rows.first * per_row / unit % program.extents[axis];
      region[axis].last = region[axis].first + std::max<int64_t>(length(rows) * per_row / unit, 1);
    }
    return region;
  }

  /// How many of a program's outer loops the rows span.
  int cut_axes(const plan::Program& program) const {
    int axes = 0;
    for (int64_t shares = 1; shares < chain_.bands.all_rows();) shares *= program.extents[axes++];
    return axes;
  }

  RowChain chain_;
  std::vector<std::unique_ptr<const PreparedProgram>> programs_;  // Null for a product.
  std::vector<int64_t> local_starts_ = {0};
};

}  // namespace

plan::Launch prepare_row_chain(const RowChain& chain) {
  const auto prepared = std::make_shared<const Chain>(chain);
  return {[prepared](const plan::Bindings& bindings) { prepared->run(bindings); }, prepared->held_bytes()};
}

}  // namespace weft::cpu
