// Turning the search for a NaN on and off, and its message.
#include <cmath>

#include <weft/profile.hpp>

#include "autodiff/checks/nan/rerun.hpp"
#include "core/graph/evaluation.hpp"
#include "core/setting.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

constinit thread_local std::optional<bool> scoped_search;

bool holds_nan(const Node& evaluated) {
  if (!is_floating(evaluated.type.dtype)) return false;
  return visit_floating(evaluated.type.dtype, [&]<class T>(T) {
    const std::span values(evaluated.result->as<T>(), numel(evaluated.type.shape));
    return std::ranges::any_of(values, [](T value) { return std::isnan(value); });
  });
}

std::string op_of(const Node& node) { return node.origin.op != nullptr ? node.origin.op : name_of(node.op); }

std::string pass_of(const Node& node) {
  const std::string place = place_of(node.origin);
  return fmt::format("in the {} pass{}", node.origin.is_backward ? "backward" : "forward",
                     place.empty() ? "" : fmt::format(" of '{}'", place));
}

std::string element_text(const Rerun& rerun, const Birth& birth) {
  const TensorType& type = rerun.node(birth.step).type;
  return fmt::format("at {} of {}", coordinates_of(birth.element, type.shape), type);
}

/// Most NaNs are made from an infinity, whose own birth tells more.
std::string infinity_text(const Rerun& rerun, const Birth& nan) {
  Tensors guilt = rerun.no_guilt();
  guilt[nan.step] = nan.elements;
  const std::optional<Birth> birth = rerun.follow(Quarry::non_finite, guilt);
  if (!birth || (birth->step == nan.step && birth->cause == nan.cause)) return "";
  if (birth->cause.empty()) return fmt::format("; an infinity came in as data, {}", element_text(rerun, *birth));
  const Node& node = rerun.node(birth->step);
  return fmt::format("; an infinity came from {} {}, {}, by {}", op_of(node), pass_of(node),
                     element_text(rerun, *birth), birth->cause);
}

std::string story_of(const Tensors& outputs) {
  // A tracked result of an earlier evaluation still has its inputs.
  const Rerun rerun(trace_from(
      outputs, [](const Node& node) { return !node.is_evaluated || (!node.inputs.empty() && holds_nan(node)); }));
  Tensors guilt = rerun.no_guilt();
  for (const Tensor& output : outputs) guilt[rerun.step_of(output)] = is_nan(rerun.value(rerun.step_of(output)));
  const std::optional<Birth> birth = rerun.follow(Quarry::nan, guilt);
  if (!birth) return "eval: a result holds a NaN that does not come again when its ops run one at a time";
  const Node& node = rerun.node(birth->step);
  if (!birth->cause.empty()) {
    return fmt::format("{}: made a NaN {}, {}, by {}{}", op_of(node), pass_of(node), element_text(rerun, *birth),
                       birth->cause, infinity_text(rerun, *birth));
  }
  if (!is_any_of<prim::Input, prim::Leaf>(node.op))
    return fmt::format("{}: has a NaN {}{}", op_of(node), element_text(rerun, *birth),
                       node.is_evaluated ? ", from an earlier evaluation" : "");
  const Node* reader = birth->reader >= 0 ? &rerun.node(birth->reader) : nullptr;
  return fmt::format("{}: was given a NaN as data or as a parameter{}, {}; no op of this evaluation made it",
                     reader != nullptr ? op_of(*reader) : "eval",
                     reader != nullptr ? fmt::format(" {}", pass_of(*reader)) : "", element_text(rerun, *birth));
}

}  // namespace

bool detail::finds_nan() {
  if (scoped_search) return *scoped_search;
  static const bool by_default = is_switched_on("WEFT_FIND_NAN", false);
  return by_default;
}

void detail::check_for_nan(const Tensors& outputs, const Tensors& values) {
  Tensors spoilt;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (holds_nan(node_of(values[i]))) spoilt.push_back(outputs[i]);
  }
  if (spoilt.empty()) return;
  const FindNanScope off(false);
  const Timer not_the_programs(Phase::profiling);
  std::string story;
  try {
    story = story_of(spoilt);
  } catch (const Error& error) {
    fail("eval", "a result holds a NaN, and the search for its birth failed: {}", error.what());
  }
  throw Error(story);
}

FindNanScope::FindNanScope(bool is_on) : was_on_(finds_nan()) { scoped_search = is_on; }
FindNanScope::~FindNanScope() { scoped_search = was_on_; }

}  // namespace weft
