#pragma once

#include <optional>

#include "backends/gpu/products/product.hpp"

namespace weft::gpu {

/// From inputs 0 and 1.
Product matmul_product(const plan::MatmulRequest& request, Slot result);

/// The same in a BLAS's terms, if its sizes fit and each operand's matrices are evenly spaced.
std::optional<Gemm> as_gemm(const plan::MatmulRequest& request);

}  // namespace weft::gpu
