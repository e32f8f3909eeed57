// Putting pictures side by side. A picture is [1, C, H, W], grey or RGB, with values from 0 to 1.
#pragma once

#include <cstdint>
#include <string>

#include <weft/tensor.hpp>

namespace example {

/// One RGB picture with `columns` of the pictures to a row, on white. Each entry is a picture or a batch of them.
weft::Tensor montage(const weft::Tensors& pictures, std::int64_t columns, std::int64_t gap = 4);

/// The picture in RGB under a line of capitals, 12 pixels a letter, cut off at the picture's width.
weft::Tensor captioned(const weft::Tensor& picture, const std::string& caption);

}  // namespace example
