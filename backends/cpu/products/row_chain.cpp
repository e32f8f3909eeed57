#include <algorithm>
#include <deque>

#include "backends/cpu/interpret/program.hpp"
#include "backends/cpu/products/factors.hpp"
#include "backends/cpu/products/merged.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using plan::RowChain;
using std::int64_t;

/// Starting a stage on a band, and the one before it.
constexpr Cycles stage_cycles = 2000;

using AnyFactors = std::variant<Factors<float>, Factors<double>>;

/// What a product does with a band.
enum class Role : std::uint8_t {
  makes_rows,
  makes_scores,  ///< Only the band's columns.
  reads_scores,  ///< They are its terms.
  sums_bands,    ///< It reads the scores transposed, so each band adds to all its result.
};

class Chain {
 public:
  explicit Chain(RowChain chain) : chain_(std::move(chain)), programs_(chain_.stages.size()) {
    for (const int64_t row_bytes : chain_.local_row_bytes) add_room(row_bytes * chain_.bands.height);
    Cycles repeated = 0;
    for (std::size_t i = 0; i < programs_.size(); ++i) {
      if (const auto* program = std::get_if<plan::Program>(&chain_.stages[i].work)) {
        const Region band = region_of(*program, {0, chain_.bands.height}, all_columns());
        std::vector<int64_t> extents(chain_.scores ? program->extents.size() : cut_axes(*program));
        std::ranges::transform(band.begin(), band.begin() + std::ssize(extents), extents.begin(), length);
        programs_[i] = std::make_unique<const PreparedProgram>(*program, extents);
        add_room(0);
        cycles_ += cycles_of(positions_of(*program), element_cycles) + cycles_of(chain_.bands.outer, stage_cycles);
        continue;
      }
      const auto& product = std::get<plan::MatmulRequest>(chain_.stages[i].work);
      const Role role = role_of(chain_.stages[i]);
      const bool packs = role == Role::makes_scores || role == Role::reads_scores;
      add_room(packs ? detail::visit_floating(product.dtype,
                                              [&]<class T>(T) {
                                                return PanelLayout::of<T>(product.k, product.n, false).size() *
                                                       int64_t{sizeof(T)};
                                              })
                     : 0);
      cycles_ += cycles_of(detail::numel(product.batch) * product.m * product.n, cycles_of(product.k, product_cycles));
      repeated +=
          cycles_of(detail::numel(product.batch) * product.n * (packs ? product.k : product.m), private_element_cycles);
    }
    // Each part has a whole copy of the sums, so memory bounds them.
    constexpr int64_t most_tasks = 16;
    const auto& bands = chain_.bands;
    if (chain_.scores)
      parts_ =
          parts_worth_cutting(cycles_, bands.outer, repeated, std::min(bands.per_group(), most_tasks / bands.outer));
  }

  int64_t held_bytes() const {
    int64_t bytes = 0;
    for (const auto& program : programs_) bytes += program ? program->held_bytes() : 0;
    return bytes;
  }

  void run(const plan::Bindings& bindings) const {
    std::vector<Step> steps;
    std::deque<PartialResults> sums;
    for (std::size_t i = 0; i < programs_.size(); ++i) steps.push_back(step_for(i, bindings, sums));
    const plan::Bands& bands = chain_.bands;
    const auto rows_of = [&](int64_t group, int64_t band) {
      const int64_t first = group * bands.rows + band * bands.height;
      return Interval{first, std::min(first + bands.height, (group + 1) * bands.rows)};
    };
    if (!chain_.scores) {
      return parallel_for(bands.outer * bands.per_group(), task_cycles, [&](Interval own) {
        Task task(*this, bindings, steps);
        for (int64_t band = own.first; band < own.last; ++band)
          task.run_band(rows_of(band / bands.per_group(), band % bands.per_group()));
      });
    }
    // Under a causal mask later bands are wider, so the parts take turns.
    const int64_t parts = sums.empty()
                              ? std::max(parts_, shares_worth_cutting(cycles_, bands.outer, cycles_, bands.per_group()))
                              : parts_;
    parallel_for(bands.outer * parts, cycles_ / static_cast<double>(bands.outer * parts), [&](Interval own) {
      Task task(*this, bindings, steps);
      for (int64_t item = own.first; item < own.last; ++item) {
        task.start_matrix(item / parts, item % parts);
        for (int64_t band = item % parts; band < bands.per_group(); band += parts)
          task.run_band(rows_of(item / parts, band));
      }
    });
    for (const PartialResults& sum : sums) sum.fold();
  }

 private:
  /// A stage in one launch.
  struct Step {
    const Runner* runner = nullptr;
    std::optional<AnyFactors> factors = {};
    const PartialResults* sums = nullptr;
  };

  class Task {
   public:
    Task(const Chain& prepared, const plan::Bindings& bindings, std::vector<Step> steps)
        : prepared_(prepared), bindings_(bindings), steps_(std::move(steps)), room_(prepared.room_starts_.back()) {}

    void start_matrix(int64_t matrix, int64_t part) {
      part_ = part;
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        if (!steps_[i].factors) continue;
        const auto start = [&]<class T>(Factors<T>& factors) {
          const auto& product = std::get<plan::MatmulRequest>(chain_.stages[i].work);
          const int64_t size = product.m * product.n;
          if (steps_[i].sums != nullptr) {
            std::fill_n(steps_[i].sums->part<T>(part) + matrix * size, size, T{0});
          } else {
            factors.pack_into(matrix, reinterpret_cast<T*>(room_at(chain_.local_row_bytes.size() + i)));
          }
        };
        std::visit(start, *steps_[i].factors);
      }
    }

    void run_band(Interval rows) {
      const Interval columns = visible_columns(rows);
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        const RowChain::Stage& stage = chain_.stages[i];
        bound_.clear();
        for (const auto* buffers : {&stage.inputs, &stage.outputs}) {
          for (const int buffer : *buffers) bound_.push_back(memory_of(buffer, rows));
        }
        if (steps_[i].factors) {
          std::visit([&](auto& factors) { multiply_band(factors, stage, steps_[i].sums, rows, columns); },
                     *steps_[i].factors);
        } else {
          steps_[i].runner->run(prepared_.region_of(std::get<plan::Program>(stage.work), rows, columns), bound_,
                                bindings_.arguments.subspan(stage.first_argument));
        }
      }
    }

   private:
    std::byte* room_at(std::size_t place) const { return room_.as<std::byte>() + prepared_.room_starts_[place]; }

    /// A local has only the band's rows.
    Memory memory_of(int buffer, Interval rows) const {
      if (const int local = buffer - chain_.first_local; local >= 0)
        return {room_at(local), rows.first * chain_.local_row_bytes[local]};
      const int64_t output = buffer - (chain_.first_local - std::ssize(bindings_.outputs));
      return {(output < 0 ? bindings_.inputs[buffer] : bindings_.outputs[output])->as<std::byte>()};
    }

    /// In whole vectors. A row that sees nothing gets all: its maximum is a hidden score.
    Interval visible_columns(Interval rows) const {
      if (!chain_.scores || !chain_.scores->has_spans) return prepared_.all_columns();
      const auto bounds = [&](int i) {
        return std::span(bindings_.inputs.last(2)[i]->as<std::int32_t>() + rows.first, length(rows));
      };
      if (!std::ranges::equal(bounds(0), bounds(1), std::less_equal())) return prepared_.all_columns();
      const int64_t first = std::ranges::min(bounds(0)), last = std::ranges::max(bounds(1));
      return {first / block_lanes * block_lanes,
              std::min((last / block_lanes + 1) * block_lanes, chain_.scores->columns)};
    }

    template <class T>
    void multiply_band(Factors<T>& factors, const RowChain::Stage& stage, const PartialResults* sums, Interval band,
                       Interval columns) const {
      const auto& product = std::get<plan::MatmulRequest>(stage.work);
      const int64_t m = product.m, n = product.n;
      const Role role = prepared_.role_of(stage);
      factors.bind({bound_[0].data, bound_[0].lacking_bytes}, {bound_[1].data, bound_[1].lacking_bytes});
      if (role == Role::sums_bands) {
        const int64_t matrix = band.first / product.k, first = band.first % product.k;
        Gemm<T> gemm = factors.part(matrix, columns, {0, n}, {first, first + length(band)});
        gemm.c = sums->part<T>(part_) + (matrix * m + columns.first) * n;
        gemm.adds = true;
        return multiply(gemm);
      }
      const int64_t per_row = detail::numel(product.batch) * m / chain_.bands.all_rows();
      for (int64_t row = band.first * per_row, count = 0; row < band.last * per_row; row += count) {
        count = std::min(band.last * per_row - row, m - row % m);
        const Interval own = role == Role::makes_scores ? columns : Interval{0, n};
        Gemm<T> gemm = factors.part(row / m, {row % m, row % m + count}, own,
                                    role == Role::reads_scores ? columns : Interval{0, product.k});
        if (role == Role::makes_scores) gemm.c_row = chain_.scores->pitch;
        gemm.c = reinterpret_cast<T*>(bound_[2].data +
                                      ((row * gemm.c_row + own.first) * int64_t{sizeof(T)} - bound_[2].lacking_bytes));
        multiply(gemm);
      }
    }

    const Chain& prepared_;
    const RowChain& chain_ = prepared_.chain_;
    const plan::Bindings& bindings_;
    std::vector<Step> steps_;
    detail::Scratch room_;
    std::vector<Memory> bound_;
    int64_t part_ = 0;
  };

  Step step_for(std::size_t i, const plan::Bindings& bindings, std::deque<PartialResults>& sums) const {
    const RowChain::Stage& stage = chain_.stages[i];
    const auto arguments = bindings.arguments.subspan(stage.first_argument);
    if (programs_[i]) return {&programs_[i]->runner_for(arguments)};
    const auto& product = std::get<plan::MatmulRequest>(stage.work);
    const int64_t first_output = chain_.first_local - std::ssize(bindings.outputs);
    return detail::visit_floating(product.dtype, [&]<class T>(T) -> Step {
      Factors<T> factors(product, arguments);
      if (stage.inputs[1] >= first_output) return {nullptr, factors};
      plan::Buffer& b = *bindings.inputs[stage.inputs[1]];
      factors.bind({}, {b.host()});
      const Role role = role_of(stage);
      if (role == Role::makes_rows && detail::numel(product.batch) == 1) factors.share_panels(b);
      if (role != Role::sums_bands) return {nullptr, factors};
      return {nullptr, factors,
              &sums.emplace_back(bindings.outputs[stage.outputs[0] - first_output]->host(), product.dtype,
                                 detail::numel(product.batch) * product.m * product.n, parts_)};
    });
  }

  Role role_of(const RowChain::Stage& stage) const {
    if (!chain_.scores) return Role::makes_rows;
    if (stage.outputs[0] >= chain_.first_local) return Role::makes_scores;
    return std::get<plan::MatmulRequest>(stage.work).a_strides[-1] == 1 ? Role::reads_scores : Role::sums_bands;
  }

  void add_room(int64_t bytes) {
    constexpr int64_t line = 64;
    room_starts_.push_back(room_starts_.back() + (bytes > 0 ? divide_up(bytes, line) | 1 : 0) * line);
  }

  Interval all_columns() const { return {0, chain_.scores ? chain_.scores->columns : 0}; }

  Region region_of(const plan::Program& program, Interval rows, Interval columns) const {
    Region region = all_positions_of(program);
    int64_t unit = positions_of(program);  // The positions in one turn of an axis's loop.
    const int64_t per_row = unit / chain_.bands.all_rows();
    for (int axis = 0; axis < cut_axes(program); ++axis) {
      unit /= program.extents[axis];
      region[axis].first = rows.first * per_row / unit % program.extents[axis];
      region[axis].last = region[axis].first + std::max<int64_t>(length(rows) * per_row / unit, 1);
    }
    if (chain_.scores && per_row > 1) region[program.extents.size() - 1] = columns;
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
  /// In a task's scratch: of each local, and then of each stage's panels.
  std::vector<int64_t> room_starts_ = {0};
  Cycles cycles_ = 0;
  int64_t parts_ = 1;  // Of each matrix of scores.
};

}  // namespace

plan::Launch prepare_row_chain(const RowChain& chain) {
  const auto prepared = std::make_shared<const Chain>(chain);
  return {[prepared](const plan::Bindings& bindings) { prepared->run(bindings); }, prepared->held_bytes()};
}

}  // namespace weft::cpu
