// The native kernels of the definitions in ops/windows.
#pragma once

#include "backends/plan/device.hpp"

namespace weft::cpu {

plan::Launch prepare_separable(const plan::NativeRequest& request);
/// The part of it that slides a mean along long 1D signals, one sample at a time.
bool is_signal_smoothing(const plan::NativeRequest& request);
plan::Launch prepare_signal_smoothing(const plan::NativeRequest& request);

plan::Launch prepare_extract_patches(const plan::NativeRequest& request);
plan::Launch prepare_fold(const plan::NativeRequest& request);
plan::Launch prepare_conv(const plan::NativeRequest& request);
plan::Launch prepare_max_pool(const plan::NativeRequest& request);
/// Integers and booleans are left to the decomposition.
bool accepts_max_pool(const plan::NativeRequest& request);

}  // namespace weft::cpu
