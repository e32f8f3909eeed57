// The opencl and cuda backends, as the planner sees them.
#pragma once

#include <string>
#include <vector>

#include <weft/backend.hpp>

#include "backends/plan/device.hpp"

namespace weft::gpu {

/// Backend::opencl or Backend::cuda, opened on first use. Throws an Error that says what is missing.
const plan::Device& device(Backend backend, bool is_repeatable);

/// The sources in the backend's kernel cache, without their dialect's prelude.
std::vector<std::string> cached_sources(Backend backend);

}  // namespace weft::gpu
