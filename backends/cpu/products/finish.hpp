// How a product hands the blocks of its result to an epilogue.
#pragma once

#include <functional>

#include "backends/cpu/tasks/interval.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// Takes a block of one matrix, or some filters' pixels of one image, once its values are final. It may overwrite them.
/// Empty where there is no epilogue.
using Finish = std::function<void(std::int64_t outer, Interval rows, Interval columns)>;

/// Returns whether it has handed over the whole result. If not, every element holds the product's value.
using ProductLaunch = std::function<bool(const plan::Bindings& bindings, const Finish& finish)>;

/// Takes `count` neighbouring elements of a result that is never stored, from `first` on: a part of one plane, or with
/// the channels last some whole pixels of one image.
using Deliver = std::function<void(std::int64_t first, std::int64_t count, const void* elements)>;

/// Without a Deliver, it stores its result.
struct DeliveringLaunch {
  std::function<void(const plan::Bindings& bindings, const Deliver& deliver)> run;
  std::int64_t held_bytes;
};

inline plan::Launch without_epilogue(DeliveringLaunch launch) {
  return {[run = std::move(launch.run)](const plan::Bindings& bindings) { run(bindings, {}); }, launch.held_bytes};
}

inline plan::Launch without_epilogue(ProductLaunch product) {
  return {[product = std::move(product)](const plan::Bindings& bindings) { product(bindings, {}); }};
}

/// For a way that has no blocks to hand over.
inline ProductLaunch unfinished(plan::Launch launch) {
  return [launch = std::move(launch)](const plan::Bindings& bindings, const Finish&) {
    launch.run(bindings);
    return false;
  };
}

}  // namespace weft::cpu
