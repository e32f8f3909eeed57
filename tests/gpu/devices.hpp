// Running a test on the GPU backends that this machine has.
#pragma once

#include <functional>

#include "support/tensors.hpp"

namespace weft::test {

/// Whether WEFT_TEST_GPU=full asks for every case, in place of a fixed sample.
bool runs_in_full();

/// Runs `test` in the scope of each available GPU backend, or only of the one that WEFT_BACKEND names. Where there is
/// NVRTC but no NVIDIA GPU, the sources that OpenCL ran are then compiled for sm_90.
/// Having no device is a failure if CI or WEFT_TEST_GPU is set, and otherwise a warning.
void on_each_device(const std::function<void(Backend)>& test);

/// Checks the tensors that `build` gives, evaluated together here, against the same from the reference backend.
void check_against_reference(const std::function<Tensors(Impl)>& build, double tolerance, Impl impl = Impl::fused);

/// Checks that `f` and its gradients are exactly the cpu backend's, for inputs and a cotangent of small whole numbers.
void check_on_whole_numbers(const Function& f, const std::vector<Shape>& shapes, DType dtype = DType::f32);

/// The result of `f`, then the gradients of its floating inputs for a fixed cotangent.
Tensors with_gradients(const Function& f, const Tensors& inputs);

}  // namespace weft::test
