// The ways of running a convolution, among which conv.cpp chooses.
#pragma once

#include <vector>

#include "backends/cpu/native/conv/problem.hpp"
#include "backends/cpu/products/finish.hpp"

namespace weft::cpu {

/// Any shape and dtype. A value that is not finite reaches only the results that depend on it.
plan::Launch prepare_tiled_conv(const ConvProblem& problem, const detail::List<int>& wrt);

/// Whether this is a batch of small f32 images, which can have a vector lane each.
bool suits_conv_across_batch(const ConvProblem& problem);
plan::Launch prepare_conv_across_batch(const ConvProblem& problem, const detail::List<int>& wrt);

/// These write the one f32 output that `buffers` has, and hand all of a result to `finish`. They return false if a
/// slower way must do it again, lest a huge or non-finite value reach results that do not depend on it.
using FastConv = bool (*)(const ConvProblem& problem, const ConvBuffers<float>& buffers, const Finish& finish);

bool suits_direct_conv(const ConvProblem& problem, bool is_weight_gradient);
bool run_direct_conv(const ConvProblem& problem, const ConvBuffers<float>& buffers, const Finish& finish);

/// For any data, but only for the channels last. It has the ending in place of `finish`, as Winograd then has.
bool run_channels_last(const ConvProblem& problem, const ConvBuffers<float>& buffers, const Finish& finish);

bool suits_winograd(const ConvProblem& problem);
bool run_winograd(const ConvProblem& problem, const ConvBuffers<float>& buffers, const Finish& finish);

}  // namespace weft::cpu
