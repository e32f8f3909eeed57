// Which inputs get which trials, and shrinking those that fail.
#include <cmath>
#include <ostream>

#include <weft/profile.hpp>

#include "autodiff/checks/op/sizes.hpp"
#include "autodiff/checks/op/trials.hpp"
#include "autodiff/custom/user_op.hpp"
#include "core/graph/walk.hpp"
#include "ops/primitives.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr auto check_op_name = "check_op";
/// Around the widths of vectors, and of loops that are unrolled over a few of them.
constexpr std::int64_t edge_sizes[] = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65};
/// Elements of the largest input: enough for whole vectors, and enough for threads and tiles.
constexpr double medium_elements = 1 << 10, large_elements = 1 << 17;
/// No case is tried whose composition has a larger value, unless the example's has.
constexpr std::int64_t most_composed_elements = 1 << 22;
constexpr int most_shrinking_trials = 300;

using Trial = MaybeFinding (Trials::*)(const Tensors&) const;

std::int64_t largest_value_in(const Tensors& tensors) {
  std::int64_t largest = 0;
  const std::lock_guard lock(graph_mutex());
  walk(
      tensors, [](const Node& node) { return !node.is_evaluated; },
      [&](const Tensor& tensor) { largest = std::max(largest, tensor.numel()); });
  return largest;
}

class OpCheck {
 public:
  OpCheck(const CustomOp& op, const Tensors& example, const CheckOpOptions& options)
      : op_(CustomOpAccess::op(op)),
        options_(options),
        trials_(op, options),
        example_(example),
        dimensions_(dimensions_of(example, options.fixed_sizes)),
        most_elements_(std::max(most_composed_elements, largest_value_in(op_.results_of(example)))) {}

  std::int64_t cases() const { return cases_; }

  MaybeFinding run(bool with_gradcheck) {
    if (MaybeFinding finding = attempt(&Trials::values, example_)) return finding;
    if (MaybeFinding finding = vary_sizes()) return finding;
    for (const Tensors& inputs : {example_, grown(medium_elements)}) {
      for (const Trial trial : {&Trials::values, &Trials::lone_gradients}) {
        if (MaybeFinding finding = attempt(trial, inputs)) return finding;
      }
      if (MaybeFinding finding = options_.non_finite ? attempt(&Trials::non_finite, inputs) : MaybeFinding())
        return finding;
      if (MaybeFinding finding = attempt(&Trials::threads, inputs)) return finding;
    }
    // Among so many elements, one may lie on a kink that the two forms round to either side. So it must fail twice.
    const Tensors large = grown(large_elements);
    if (trials_.values(large)) {
      if (MaybeFinding finding = attempt(&Trials::values, grown(large_elements))) return finding;
    }
    if (MaybeFinding finding = attempt(&Trials::threads, large)) return finding;
    for (const Dimension* dimension : free_dimensions_) {
      if (MaybeFinding finding = attempt(&Trials::threads, lengthened(*dimension))) return finding;
    }
    return with_gradcheck ? attempt(&Trials::finite_differences, example_) : MaybeFinding();
  }

 private:
  MaybeFinding attempt(Trial trial, const Tensors& inputs) {
    ++cases_;
    MaybeFinding finding = (trials_.*trial)(inputs);
    if (finding) shrink(trial, inputs, *finding);
    return finding;
  }

  bool is_taken(Tensors& inputs) const try {
    if (options_.prepare) inputs = options_.prepare(inputs);
    if (largest_value_in(op_.results_of(inputs)) > most_elements_ || !op_.takes(inputs)) return false;
    trials_.composed(inputs);
    return true;
  } catch (const std::exception&) {
    return false;
  }

  /// The inputs as the op is to get them, unless the composition refuses them. A dimension has just got this size.
  std::optional<Tensors> admitted(const Tensors& inputs, std::int64_t size) const {
    if (Tensors prepared = inputs; is_taken(prepared)) return prepared;
    // Integers may be indices into it.
    Tensors wrapped = inputs;
    bool has_indices = false;
    for (Tensor& input : wrapped) {
      if (input.dtype() != DType::i32 && input.dtype() != DType::i64) continue;
      input = remainder(input, size);
      has_indices = true;
    }
    return has_indices && is_taken(wrapped) ? std::optional(wrapped) : std::nullopt;
  }

  MaybeFinding vary_sizes() {
    for (const Dimension& dimension : dimensions_) {
      std::size_t taken = 0;
      for (const std::int64_t size : edge_sizes) {
        const std::optional<Tensors> inputs = admitted(resized(example_, dimension, size, ++draws_), size);
        if (!inputs) continue;
        ++taken;
        if (MaybeFinding finding = attempt(&Trials::values, *inputs)) return finding;
      }
      if (!dimension.is_part && taken > 1) free_dimensions_.push_back(&dimension);
    }
    return {};
  }

  /// The example with its free dimensions growing in turn, until it has that many elements or the op takes no more.
  Tensors grown(double elements) {
    Tensors inputs = example_;
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (const Dimension* dimension : free_dimensions_) {
        if (static_cast<double>(largest_value_in(inputs)) >= elements) return inputs;
        for (const std::int64_t size : {2 * dimension->size_in(inputs) + 1, 2 * dimension->size_in(inputs)}) {
          const std::optional<Tensors> larger = admitted(resized(inputs, *dimension, size, ++draws_), size);
          if (!larger) continue;
          inputs = *larger;
          has_grown = true;
          break;
        }
      }
    }
    return inputs;
  }

  /// The example with one dimension alone as long as it may be, for loops that are cut only into large grains.
  Tensors lengthened(const Dimension& dimension) {
    std::int64_t most_axes = 1;
    for (const Dimension::Place& place : dimension.places)
      most_axes = std::max<std::int64_t>(most_axes,
                                         std::ranges::count(dimension.places, place.input, &Dimension::Place::input));
    const std::int64_t own = dimension.size_in(example_);
    const double growth = std::pow(large_elements / static_cast<double>(largest_value_in(example_)),
                                   1.0 / static_cast<double>(most_axes));
    for (std::int64_t size = std::llround(growth * static_cast<double>(own)) | 1; size > own; size /= 2) {
      if (const std::optional<Tensors> inputs = admitted(resized(example_, dimension, size, ++draws_), size))
        return *inputs;
    }
    return example_;
  }

  // Takes any cut that keeps the fault, the deepest first, until none does.
  void shrink(Trial trial, Tensors inputs, Finding& finding) const {
    int budget = most_shrinking_trials;
    const auto try_cut = [&](const Dimension& dimension, std::int64_t start, std::int64_t stop) {
      if (start >= stop || stop - start >= dimension.size_in(inputs) || stop > dimension.size_in(inputs) ||
          budget-- <= 0)
        return false;
      const std::optional<Tensors> smaller = admitted(cut(inputs, dimension, start, stop), stop - start);
      const MaybeFinding again = smaller ? (trials_.*trial)(*smaller) : MaybeFinding();
      if (!again || again->fault != finding.fault) return false;
      inputs = *smaller;
      finding = *again;
      return true;
    };
    const auto shorten = [&](const Dimension& dimension) {
      if (!dimension.is_even_in(inputs)) return false;
      const std::int64_t size = dimension.size_in(inputs);
      for (const std::int64_t stop : edge_sizes) {
        if (try_cut(dimension, 0, stop)) return true;
      }
      for (std::int64_t dropped = size / 2; dropped > 0; dropped /= 2) {
        if (try_cut(dimension, 0, size - dropped) || try_cut(dimension, dropped, size)) return true;
      }
      return false;
    };
    while (std::ranges::count_if(dimensions_, shorten) > 0) {
    }
  }

  const UserOp& op_;
  const CheckOpOptions& options_;
  Trials trials_;
  Tensors example_;
  std::vector<Dimension> dimensions_;
  std::vector<const Dimension*> free_dimensions_;
  std::int64_t most_elements_, cases_ = 0;
  std::uint64_t draws_ = 0;
};

/// The example in each floating dtype that the op states, or else as it is.
std::vector<Tensors> examples_for(const UserOp& op, Tensors example) {
  for (Tensor& input : example) {
    node_of(check_op_name, input);
    input = detach(input);
  }
  std::vector<Tensors> examples;
  for (const DType dtype : op.user.dtypes) {
    if (is_floating(dtype) && is_floating(leading_dtype(example))) examples.push_back(with_floats_as(dtype, example));
  }
  if (examples.empty()) examples.push_back(example);
  if (!op.takes(examples[0]))
    fail(check_op_name, "expected an example in one of the dtypes of {}, got {}", op.name, leading_dtype(example));
  for (const Tensors& inputs : examples) eval(inputs);
  return examples;
}

}  // namespace

OpReport check_op(const CustomOp& op, const Tensors& example, const CheckOpOptions& options) {
  check_tolerance(check_op_name, options.tolerance);
  const BackendScope use(Backend::cpu);
  const FindNanScope tries_nan_itself(false);
  const NoGradScope taping(false);
  const PrecisionScope unrounded(Precision::f32);
  OpReport report = {true, OpFault::none, CustomOpAccess::op(op).name, {}, {}, 0};
  const std::vector<Tensors> examples = examples_for(CustomOpAccess::op(op), example);
  if (std::ranges::count(example, 0, &Tensor::numel) > 0)
    fail(check_op_name, "expected an example with elements, got an empty tensor, for which no kernel runs");
  if (const UserOp& user = CustomOpAccess::op(op);
      !user.user.forward_kernel && !user.user.backward_kernel && !user.user.backward)
    report.message = "it has no kernel, so only its composition was checked";
  for (const Tensors& inputs : examples) {
    OpCheck check(op, inputs, options);
    MaybeFinding finding = check.run(options.gradients && &inputs == &examples.back());
    report.cases += check.cases();
    if (!finding) continue;
    return {false, finding->fault, report.op, std::move(finding->message), std::move(finding->inputs), report.cases};
  }
  return report;
}

std::ostream& operator<<(std::ostream& out, OpFault fault) {
  switch (fault) {
    case OpFault::none: return out << "none";
    case OpFault::value: return out << "value";
    case OpFault::gradient: return out << "gradient";
    case OpFault::gradcheck: return out << "gradcheck";
    case OpFault::non_finite: return out << "non_finite";
    case OpFault::unwritten: return out << "unwritten";
    case OpFault::out_of_bounds: return out << "out_of_bounds";
    case OpFault::threads: return out << "threads";
    case OpFault::exception: return out << "exception";
  }
  return out << static_cast<int>(fault);
}

std::ostream& operator<<(std::ostream& out, const OpReport& report) {
  constexpr std::int64_t most_printed_elements = 32;
  if (report.ok)
    return out << fmt::format("check_op ok: {} passed {} cases{}{}", report.op, report.cases,
                              report.message.empty() ? "" : "; ", report.message);
  out << "check_op FAILED for " << report.op << " (" << report.fault << "): " << report.message;
  for (std::size_t i = 0; i < report.inputs.size(); ++i) {
    const Tensor& input = report.inputs[i];
    out << fmt::format("\n  input {}: {}", i, type_of(input));
    if (input.numel() <= most_printed_elements)
      out << fmt::format(" = {:.7g}", fmt::join(input.to_vector<double>(), ", "));
  }
  return out;
}

}  // namespace weft
