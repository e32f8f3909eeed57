/// @file
/// Giving a parameter other values to start from.
#pragma once

#include <weft/train.hpp>

/// Each assigns to the parameter's slot, and draws from this thread's generator. A weight is [out, in, *window]: its
/// fan-in is in * window, and its fan-out out * window.
namespace weft::nn::init {

/// One value everywhere.
void constant(const Parameter& parameter, double value);
/// Uniform from `low` to `high`.
void uniform(const Parameter& parameter, double low = 0, double high = 1);
/// Normal.
void normal(const Parameter& parameter, double mean = 0, double deviation = 1);
/// Normal, but only from `low` to `high`, which are values and not counts of deviations.
void trunc_normal(const Parameter& parameter, double mean = 0, double deviation = 1, double low = -2, double high = 2);

/// Uniform, with a variance of gain² * 2 / (fan-in + fan-out).
void xavier_uniform(const Parameter& weight, double gain = 1);
/// Normal, with that variance.
void xavier_normal(const Parameter& weight, double gain = 1);

/// Options of kaiming_uniform and kaiming_normal.
struct KaimingOptions {
  double slope = 0;      ///< Of the leaky_relu that follows; 0 for relu.
  bool fan_out = false;  ///< Keeps the gradients' variance, by the fan-out, in place of the activations'.
};
/// Uniform, with a variance of 2 / ((1 + slope²) fan-in).
void kaiming_uniform(const Parameter& weight, const KaimingOptions& options = {});
/// Normal, with that variance.
void kaiming_normal(const Parameter& weight, const KaimingOptions& options = {});

/// As a matrix [out, the rest]: orthonormal rows, or columns if those are fewer, times `gain`.
void orthogonal(const Parameter& weight, double gain = 1);

}  // namespace weft::nn::init
