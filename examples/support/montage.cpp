#include "support/montage.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>
#include <vector>

#include <weft/weft.hpp>

namespace example {
namespace {

using namespace weft;

constexpr int glyph_width = 5, glyph_height = 7, magnification = 2;
constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
// A row of a letter is five bits, the highest on the left.
constexpr std::array<std::array<std::uint8_t, glyph_height>, alphabet.size()> glyphs{{
    {14, 17, 17, 31, 17, 17, 17}, {30, 17, 17, 30, 17, 17, 30}, {14, 17, 16, 16, 16, 17, 14},
    {30, 17, 17, 17, 17, 17, 30}, {31, 16, 16, 30, 16, 16, 31}, {31, 16, 16, 30, 16, 16, 16},
    {14, 17, 16, 19, 17, 17, 15}, {17, 17, 17, 31, 17, 17, 17}, {14, 4, 4, 4, 4, 4, 14},
    {7, 2, 2, 2, 2, 18, 12},      {17, 18, 20, 24, 20, 18, 17}, {16, 16, 16, 16, 16, 16, 31},
    {17, 27, 21, 21, 17, 17, 17}, {17, 25, 25, 21, 19, 19, 17}, {14, 17, 17, 17, 17, 17, 14},
    {30, 17, 17, 30, 16, 16, 16}, {14, 17, 17, 17, 21, 18, 13}, {30, 17, 17, 30, 20, 18, 17},
    {15, 16, 16, 14, 1, 1, 30},   {31, 4, 4, 4, 4, 4, 4},       {17, 17, 17, 17, 17, 17, 14},
    {17, 17, 17, 17, 10, 10, 4},  {17, 17, 17, 21, 21, 27, 17}, {17, 17, 10, 4, 10, 17, 17},
    {17, 17, 10, 4, 4, 4, 4},     {31, 1, 2, 4, 8, 16, 31},
}};

Tensor as_rgb(const Tensor& pictures) {
  return expand(cast(detach(pictures), DType::f32), {pictures.size(0), 3, pictures.size(2), pictures.size(3)});
}

Tensor on_white(const Tensor& picture, const Shape& before, const Shape& after) {
  return pad(picture, before, after, Padding::zeros, 1);
}

bool is_ink(const std::string& text, std::int64_t x, std::int64_t y) {
  const auto position = static_cast<std::size_t>(x / (glyph_width + 1));
  const std::int64_t column = x % (glyph_width + 1);
  if (position >= text.size() || column == glyph_width) return false;
  const std::size_t letter = alphabet.find(static_cast<char>(std::toupper(static_cast<unsigned char>(text[position]))));
  return letter != std::string_view::npos && (glyphs[letter][y] >> (glyph_width - 1 - column) & 1) != 0;
}

}  // namespace

Tensor montage(const Tensors& pictures, std::int64_t columns, std::int64_t gap) {
  Tensors cells;
  std::int64_t height = 0, width = 0;
  for (const Tensor& batch : pictures) {
    for (std::int64_t i = 0; i < batch.size(0); ++i) cells.push_back(as_rgb(slice(batch, 0, i, i + 1)));
    height = std::max(height, batch.size(2));
    width = std::max(width, batch.size(3));
  }
  if (cells.empty() || columns < 1) throw Error("montage: expected at least one picture and one column");
  for (Tensor& cell : cells) cell = on_white(cell, {gap, gap}, {height - cell.size(2), width - cell.size(3)});
  while (cells.size() % columns != 0) cells.push_back(ones(cells.front().shape()));

  Tensors rows;
  for (auto first = cells.begin(); first != cells.end(); first += columns) {
    rows.push_back(concat({first, first + columns}, 3));
  }
  return on_white(concat(rows, 2), {0, 0}, {gap, gap});
}

Tensor captioned(const Tensor& picture, const std::string& caption) {
  const std::int64_t height = glyph_height * magnification, width = picture.size(3);
  std::vector<float> strip;
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      strip.push_back(is_ink(caption, x / magnification, y / magnification) ? 0.15F : 1.0F);
    }
  }
  return concat({as_rgb(on_white(from_data(strip, {1, 1, height, width}), {4, 0}, {4, 0})), as_rgb(picture)}, 2);
}

}  // namespace example
