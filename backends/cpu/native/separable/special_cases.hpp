// The separable filters that have kernels of their own.
#pragma once

#include "backends/plan/device.hpp"

namespace weft::cpu {

/// A mean that slides along long 1D signals, one sample at a time.
bool is_signal_smoothing(const plan::NativeRequest& request);
plan::Launch prepare_signal_smoothing(const plan::NativeRequest& request);

/// Pooling over whole planes is the mean of rows, which a program takes without transposing anything.
bool is_global_mean(const plan::NativeRequest& request);
plan::Launch prepare_global_mean(const plan::NativeRequest& request);

/// Nearest resizing of integers and booleans, which weights cannot carry.
plan::Launch prepare_picks(const plan::NativeRequest& request);

}  // namespace weft::cpu
