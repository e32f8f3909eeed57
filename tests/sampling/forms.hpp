// Running a sampling test in every form.
#pragma once

#include <limits>

#include "support/tensors.hpp"

namespace weft::test {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr Mode all_modes[] = {Mode::nearest, Mode::linear, Mode::cubic, Mode::bspline};
/// Those that give a pixel exactly at its centre.
inline constexpr Mode interpolating_modes[] = {Mode::nearest, Mode::linear, Mode::cubic};
inline constexpr Padding all_paddings[] = {Padding::zeros, Padding::border, Padding::reflection, Padding::circular};

/// Calls check(impl) fused and composed on cpu, and composed on reference.
template <class Check>
void in_every_form(const Check& check) {
  for (const Backend backend : {Backend::cpu, Backend::reference}) {
    const BackendScope scope(backend);
    for (const Impl impl : {Impl::fused, Impl::composed}) {
      if (backend == Backend::reference && impl == Impl::fused) continue;
      CAPTURE(backend, impl);
      check(impl);
    }
  }
}

/// The result of sample(image, positions), then its gradients with respect to both.
template <class Sample>
Tensors with_gradients(const Sample& sample, const Tensor& image, const Tensor& positions,
                       const Tensor* cotangent = nullptr) {
  const Tensors inputs = {track(image), track(positions)};
  const Tensor result = sample(inputs[0], inputs[1]);
  const Tensors gradients = vjp(result, inputs, cotangent ? *cotangent : ones(result.shape(), result.dtype()));
  Tensors all = {result, gradients[0], gradients[1]};
  eval(all);
  return all;
}

inline auto grid_sampler(const SampleOptions& options) {
  return [options](const Tensor& image, const Tensor& grid) { return grid_sample(image, grid, options); };
}

inline bool all_true(const Tensor& mask) { return sum(mask).item() == static_cast<double>(mask.numel()); }

}  // namespace weft::test
