// Kernels that the planner has merged, so that what one writes is still in the cache when the next reads it.
#pragma once

#include "backends/cpu/products/finish.hpp"

namespace weft::cpu {

plan::Launch prepare_row_chain(const plan::RowChain& chain);
plan::Launch prepare_finished_product(const plan::FinishedProduct& work, ProductLaunch product);
plan::Launch prepare_finished_product(const plan::FinishedProduct& work, const DeliveringLaunch& product);

}  // namespace weft::cpu
