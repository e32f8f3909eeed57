#include "autodiff/checks/op/trials.hpp"

#include <cmath>
#include <sstream>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/gradcheck.hpp>

#include "autodiff/checks/op/guard.hpp"
#include "core/graph/evaluation.hpp"
#include "core/scoped.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

/// Runs a trial in which a kernel may throw.
MaybeFinding caught(const Tensors& inputs, const std::function<MaybeFinding()>& trial) try {
  return trial();
} catch (const KernelFault& fault) {
  return Finding{fault.kind, fault.what(), inputs};
} catch (const std::exception& error) {
  return Finding{OpFault::exception, fmt::format("it throws \"{}\"", error.what()), inputs};
}

Tensor is_place(const Tensor& x, std::int64_t place) { return reshape(equal(arange(x.numel()), place), x.shape()); }

// Whether a formula gives NaN or infinity depends on how it is grouped.
void excuse_kinds(Tensors& values, const Tensors& composed) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (holds_value(values[i]))
      values[i] = where(is_finite(values[i]) | is_finite(composed[i]), values[i], composed[i]);
  }
}

}  // namespace

MultiFunction Trials::form(Impl impl) const {
  return [this, impl](const Tensors& inputs) { return op_.results(inputs, impl); };
}

Outcome Trials::composed(const Tensors& inputs) const {
  return outcome_of(form(Impl::composed), inputs, options_.gradients);
}

MaybeFinding Trials::against(const Outcome& composed, const Tensors& inputs, std::optional<std::size_t> only,
                             const std::function<void(Outcome&)>& excuse) const {
  return caught(inputs, [&]() -> MaybeFinding {
    Scrutiny scrutiny;
    scrutiny.guard = run_guarded;
    Outcome fused = outcome_of(form(Impl::automatic), inputs, options_.gradients, only);
    if (excuse) excuse(fused);
    if (first_mismatch(judged(composed, fused, {}, options_.tolerance)) == nullptr) return {};
    const auto results = judged(composed, fused, exact_outcome_of(form(Impl::composed), inputs, options_.gradients),
                                options_.tolerance, First::composition);
    const Comparison::Result* mismatch = first_mismatch(results);
    if (mismatch == nullptr) return {};
    if (MaybeFinding cause = mismatch->input >= 0 && !excuse ? saved_values(inputs) : MaybeFinding()) return cause;
    return Finding{mismatch->input < 0 ? OpFault::value : OpFault::gradient,
                   mismatch_text(*mismatch, "composed", "kernel"), inputs};
  });
}

// Asked only to explain a wrong gradient: a saved index may break a tie otherwise, and do no harm.
MaybeFinding Trials::saved_values(const Tensors& inputs) const {
  Tensors expected;
  CustomOpAccess::op(op_).add_saved(inputs, expected);
  const Tensors results = op_.results(inputs);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Node& node = node_of(results[0]);
    prim::Call sibling = std::get<prim::Call>(node.op);
    sibling.result = static_cast<int>(results.size() + i);
    const Tensor saved = make_node(std::move(sibling), type_of(expected[i]), node.inputs.to_vector());
    const Comparison::Result result = {fmt::format("saved value {}", i), -1,
                                       closeness(saved, expected[i], options_.tolerance)};
    if (!result.closeness) return Finding{OpFault::value, mismatch_text(result, "composed", "kernel"), inputs};
  }
  return {};
}

MaybeFinding Trials::values(const Tensors& inputs) const { return against(composed(inputs), inputs); }

MaybeFinding Trials::lone_gradients(const Tensors& inputs) const {
  const Outcome expected = composed(inputs);
  for (std::size_t i = 0; i < expected.gradients.size(); ++i) {
    MaybeFinding finding = holds_value(expected.gradients[i]) ? against(expected, inputs, i) : MaybeFinding();
    if (!finding) continue;
    finding->message = fmt::format("when only gradient {} is wanted, {}", i, finding->message);
    return finding;
  }
  return {};
}

MaybeFinding Trials::non_finite(const Tensors& inputs) const {
  const auto with_value_at = [&](std::size_t input, std::int64_t place, double value) -> MaybeFinding {
    const Tensor is_planted = is_place(inputs[input], place);
    Tensors planted = inputs;
    planted[input] = mask_fill(inputs[input], is_planted, value);
    Outcome expected;
    try {
      expected = composed(planted);
    } catch (const Error&) {
      return {};
    }
    MaybeFinding finding = against(expected, planted, {}, [&](Outcome& fused) {
      excuse_kinds(fused.outputs, expected.outputs);
      excuse_kinds(fused.gradients, expected.gradients);
      // A function has no slope at such a value.
      if (options_.gradients)
        fused.gradients[input] = where(is_planted, expected.gradients[input], fused.gradients[input]);
    });
    if (!finding) return {};
    if (finding->fault == OpFault::value || finding->fault == OpFault::gradient) finding->fault = OpFault::non_finite;
    finding->message = fmt::format("with {} in input {} at {}, {}", value, input,
                                   coordinates_of(place, inputs[input].shape()), finding->message);
    return finding;
  };
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const std::int64_t count = inputs[input].numel();
    if (!is_floating(inputs[input].dtype()) || count == 0) continue;
    for (const double value : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
      for (const std::int64_t place : {std::int64_t{0}, count / 2, count - 1}) {
        if (MaybeFinding finding = with_value_at(input, place, value)) return finding;
      }
    }
  }
  return {};
}

MaybeFinding Trials::threads(const Tensors& inputs) const {
  static constexpr TaskOrder alone = {1, false}, orders[] = {{1, true}, {2, false}, {3, false}, {8, true}};
  constexpr int real_runs = 4;
  const auto in_order = [&](const TaskOrder* order) {
    const Scoped scope(task_order, order);
    Scrutiny scrutiny;
    if (order != nullptr) scrutiny.guard = run_guarded;
    return outcome_of(form(Impl::automatic), inputs, options_.gradients);
  };
  return caught(inputs, [&]() -> MaybeFinding {
    const Outcome first = in_order(&alone);
    for (std::size_t i = 0; i < std::size(orders) + real_runs; ++i) {
      const TaskOrder* order = i < std::size(orders) ? &orders[i] : nullptr;
      const auto results =
          judged(first, in_order(order), {}, options_.same_bits ? Tolerance{0, 0} : options_.tolerance);
      const Comparison::Result* mismatch = first_mismatch(results);
      if (mismatch == nullptr) continue;
      const std::string how = order == nullptr      ? fmt::format("on {} threads", num_threads())
                              : order->threads == 1 ? "with parallel_for's tasks in reverse order"
                                                    : fmt::format("as on {} threads", order->threads);
      return Finding{OpFault::threads,
                     how + ", " + mismatch_text(*mismatch, "on one thread", "now") +
                         "; tasks that add to one element race, unless they do so atomically: see same_bits",
                     inputs};
    }
    return {};
  });
}

MaybeFinding Trials::finite_differences(const Tensors& inputs) const {
  constexpr std::int64_t most_single_elements = 256;
  constexpr int directions = 4;
  const auto floating_results = [&](const Tensors& arguments) {
    Tensors parts;
    for (const Tensor& result : op_.results(arguments, Impl::composed)) {
      if (is_floating(result.dtype())) parts.push_back(flatten(result));
    }
    return parts;
  };
  std::int64_t elements = 0;
  for (const Tensor& input : inputs) elements += is_floating(input.dtype()) ? input.numel() : 0;
  if (elements == 0 || floating_results(inputs).empty()) return {};
  std::ostringstream text;
  try {
    const GradcheckReport report =
        gradcheck([&](const Tensors& arguments) { return concat(floating_results(arguments)); }, inputs,
                  {.directions = elements > most_single_elements ? directions : 0});
    if (report) return {};
    text << report;
  } catch (const Error& error) {
    text << error.what();
  }
  return Finding{OpFault::gradcheck, "in the composition, " + text.str(), inputs};
}

}  // namespace weft::detail
