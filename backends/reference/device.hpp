// The reference backend: one primitive at a time with xtensor, written to be obviously right.
#pragma once

#include "backends/plan/device.hpp"

namespace weft::reference {

const plan::Device& device();

}  // namespace weft::reference
