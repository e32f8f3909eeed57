// The separable filters that have kernels of their own.
#pragma once

#include "backends/cpu/products/finish.hpp"

namespace weft::cpu {

/// A mean that slides along long 1D signals, one sample at a time.
bool is_signal_smoothing(const plan::NativeRequest& request);
plan::Launch prepare_signal_smoothing(const plan::NativeRequest& request);

/// Pooling over whole planes is the mean of rows, which a program takes without transposing anything.
bool is_global_mean(const plan::NativeRequest& request);
plan::Launch prepare_global_mean(const plan::NativeRequest& request);

/// Resizing or blurring a picture with long rows. Its input may be bytes, and a window of a larger picture.
bool is_frame_filter(const plan::NativeRequest& request);
DeliveringLaunch prepare_frame_filter(const plan::NativeRequest& request);

/// Nearest resizing of integers and booleans, which weights cannot carry.
plan::Launch prepare_picks(const plan::NativeRequest& request);
/// It is also the faster for a picture of f32 whose pixels are several numbers.
bool picks_whole_pixels(const plan::NativeRequest& request);

}  // namespace weft::cpu
