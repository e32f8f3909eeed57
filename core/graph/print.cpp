// Printing tensors as NumPy does.
#include <array>
#include <charconv>
#include <cmath>
#include <ostream>

#include "core/graph/node.hpp"

namespace weft {
namespace {

constexpr std::int64_t most_shown = 1000;
constexpr std::int64_t shown_at_edges = 3;
constexpr std::size_t line_width = 75;
constexpr int most_decimals = 8;

bool is_elided(const Shape& shape, int axis) {
  return detail::numel(shape) > most_shown && shape[axis] > 2 * shown_at_edges;
}

std::vector<std::int64_t> shown_offsets(const Shape& shape) {
  std::vector<std::int64_t> offsets = {0};
  for (int axis = 0; axis < detail::rank_of(shape); ++axis) {
    std::vector<std::int64_t> inner;
    for (const std::int64_t outer : offsets) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) {
        if (i == shown_at_edges && is_elided(shape, axis)) i = shape[axis] - shown_at_edges;
        inner.push_back(outer * shape[axis] + i);
      }
    }
    offsets = std::move(inner);
  }
  return offsets;
}

struct Digits {
  std::string whole, decimals, exponent;
};

// The fewest digits that read back as the value, but no more than most_decimals.
template <class T>
Digits digits_of(T value, std::chars_format format) {
  std::array<char, 64> text{};
  const auto split = [&](std::to_chars_result written) {
    const std::string all(text.data(), written.ptr);
    const std::size_t e = std::min(all.find('e'), all.size());
    const std::size_t point = std::min(all.find('.'), e);
    std::string decimals = point < e ? all.substr(point + 1, e - point - 1) : "";
    decimals.erase(decimals.find_last_not_of('0') + 1);
    return Digits{all.substr(0, point), decimals, all.substr(e)};
  };
  const Digits shortest = split(std::to_chars(text.data(), text.data() + text.size(), value, format));
  if (shortest.decimals.size() <= most_decimals) return shortest;
  return split(std::to_chars(text.data(), text.data() + text.size(), value, format, most_decimals));
}

template <class T>
std::vector<std::string> format_reals(const std::vector<T>& values) {
  T largest = 0;
  T smallest = std::numeric_limits<T>::infinity();
  for (const T value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    largest = std::max(largest, std::abs(value));
    smallest = std::min(smallest, std::abs(value));
  }
  const bool is_scientific = largest >= T(1e8) || smallest < T(1e-4) || largest / smallest > 1000;
  const auto format = is_scientific ? std::chars_format::scientific : std::chars_format::fixed;
  std::size_t decimals = 0;
  for (const T value : values) {
    if (std::isfinite(value)) decimals = std::max(decimals, digits_of(value, format).decimals.size());
  }
  std::vector<std::string> cells;
  for (const T value : values) {
    if (std::isfinite(value)) {
      Digits digits = digits_of(value, format);
      digits.decimals.resize(decimals, is_scientific ? '0' : ' ');
      cells.push_back(digits.whole + "." + digits.decimals + digits.exponent);
    } else {
      cells.emplace_back(std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf"));
    }
  }
  return cells;
}

template <class T>
std::vector<std::string> format_cells(const Tensor& tensor) {
  const std::span<const T> elements = tensor.data<T>();
  std::vector<T> values;
  for (const std::int64_t offset : shown_offsets(tensor.shape())) values.push_back(elements[offset]);
  std::vector<std::string> cells;
  if constexpr (std::is_floating_point_v<T>) {
    cells = format_reals(values);
    if (tensor.rank() == 0 && cells[0].back() == '.') cells[0] += '0';
  } else if constexpr (std::is_same_v<T, bool>) {
    for (const bool value : values) cells.emplace_back(value ? (tensor.rank() > 0 ? " True" : "True") : "False");
  } else {
    for (const T value : values) cells.push_back(std::to_string(value));
  }
  std::size_t width = 0;
  for (const std::string& cell : cells) width = std::max(width, cell.size());
  for (std::string& cell : cells) cell.insert(0, width - cell.size(), ' ');
  return cells;
}

void lay_out(std::string& text, const Shape& shape, int axis, const std::string*& cell) {
  const int rank = detail::rank_of(shape);
  if (axis == rank) {
    text += *cell++;
    return;
  }
  const auto separate = [&](std::size_t next_width) {
    const std::size_t column = text.size() - (text.rfind('\n') + 1);
    if (axis == rank - 1 && column + 1 + next_width + rank <= line_width) {
      text += ' ';
    } else {
      text.append(std::max(rank - axis - 1, 1), '\n').append(axis + 1, ' ');
    }
  };
  text += '[';
  for (std::int64_t i = 0; i < shape[axis]; ++i) {
    if (i == shown_at_edges && is_elided(shape, axis)) {
      separate(3);
      text += "...";
      i = shape[axis] - shown_at_edges;
    }
    if (i > 0) separate(cell->size());
    lay_out(text, shape, axis + 1, cell);
  }
  text += ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  const detail::TensorType& type = detail::type_of("operator<<", tensor);
  if (detail::numel(type.shape) == 0) return out << "[]";
  const auto cells = detail::visit_dtype(type.dtype, [&]<class T>(T) { return format_cells<T>(tensor); });
  std::string text;
  const std::string* next = cells.data();
  lay_out(text, type.shape, 0, next);
  return out << text;
}

}  // namespace weft
