#pragma once

#include "backends/gpu/products/product.hpp"

namespace weft::gpu {

/// For a request of conv itself.
Product conv_product(const plan::NativeRequest& request, Slot result);

}  // namespace weft::gpu
