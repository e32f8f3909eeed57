// The native kernels that table.cpp lists, a folder for each family of ops.
#pragma once

#include "backends/cpu/products/finish.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// grid_sample, affine_sample and flow_sample.
plan::Launch prepare_sample(const plan::NativeRequest& request);
DeliveringLaunch prepare_delivered_samples(const plan::NativeRequest& request);
/// Whether it gives the same from bytes, and no slower, if its image is a cast of those.
bool samples_bytes_as_fast(const plan::NativeRequest& request);
plan::Launch prepare_splat(const plan::NativeRequest& request);
plan::Launch prepare_affine_grid(const plan::NativeRequest& request);
plan::Launch prepare_antialias(const plan::NativeRequest& request);
/// Only the result of an affine warp, whose footprint is the same everywhere.
bool accepts_antialias(const plan::NativeRequest& request);
/// resize, the average pools and the blurs.
plan::Launch prepare_separable(const plan::NativeRequest& request);
plan::Launch prepare_extract_patches(const plan::NativeRequest& request);
plan::Launch prepare_fold(const plan::NativeRequest& request);
plan::Launch prepare_conv(const plan::NativeRequest& request);
ProductLaunch prepare_forward_conv(const plan::NativeRequest& request);
plan::Launch prepare_conv_transpose(const plan::NativeRequest& request);
plan::Launch prepare_max_pool(const plan::NativeRequest& request);
/// Integers and booleans are left to the decomposition.
bool accepts_max_pool(const plan::NativeRequest& request);
/// cumsum and cumprod.
plan::Launch prepare_cumulative(const plan::NativeRequest& request);
plan::Launch prepare_ordering(const plan::NativeRequest& request);

}  // namespace weft::cpu
