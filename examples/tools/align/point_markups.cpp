// The parser tells what the positions mean, and a search of the text where they stand.
#include <algorithm>

#include <nlohmann/json.hpp>
#include <weft/error.hpp>

#include "align/point_file.hpp"
#include "align/table.hpp"

namespace align {
namespace {

using nlohmann::json;
using weft::Error;

PointFormat format_of(const json& markup, PointFormat format) {
  const std::string type = markup.value("type", ""), system = markup.value("coordinateSystem", "LPS");
  if (type == "ROI" || type == "Plane") throw Error("expected markups that are only points, got a " + type);
  if (!format.system && system != "LPS" && system != "RAS")
    throw Error("expected the system RAS or LPS, got '" + system + "'; give --points-system");
  if (!format.system) format.system = system == "RAS" ? PointSystem::ras : PointSystem::lps;
  const json units = markup.value("coordinateUnits", json("mm"));
  if (!format.unit) format.unit = unit_named((units.is_array() ? units.at(0) : units).get<std::string>());
  if (!format.unit) throw Error("expected a known unit, got " + units.dump() + "; give --points-unit");
  format.decimal_mark = '.';
  return format;
}

/// The cells of the next list under the key "position". `rest` moves past it.
std::vector<std::string_view> next_position(std::string_view& rest) {
  constexpr std::string_view key = "\"position\"", blanks = " \t\r\n";
  const auto takes = [&](char letter) {
    rest.remove_prefix(std::min(rest.find_first_not_of(blanks), rest.size()));
    const bool is_there = rest.starts_with(letter);
    rest.remove_prefix(is_there ? 1 : 0);
    return is_there;
  };
  for (std::size_t at = rest.find(key); at != std::string_view::npos; at = rest.find(key)) {
    rest.remove_prefix(at + key.size());
    if (!takes(':') || !takes('[')) continue;
    std::vector<std::string_view> cells;
    for (const Row& row : rows_of(rest.substr(0, rest.find(']')), ','))
      std::ranges::copy_if(row.cells, std::back_inserter(cells), [](std::string_view cell) { return !cell.empty(); });
    return cells;
  }
  return {};
}

}  // namespace

PointFile read_markups(std::string_view text, int dims, const PointFormat& flags) try {
  if (dims == 2) throw Error("expected a table of points for a picture, got JSON");
  const json document = json::parse(text);
  PointFile file = {flags};
  for (const json& markup : document.at("markups")) {
    const PointFormat format = format_of(markup, flags);
    if (!file.numbers.empty() && (format.system != file.format.system || format.unit != file.format.unit))
      throw Error("expected one system and one unit for all markups, got several");
    file.format = format;
    for (const json& point : markup.value("controlPoints", json::array())) {
      if (!point.value("position", json()).is_array()) continue;
      const std::vector<std::string_view> cells = next_position(text);
      const auto is_read = [](std::string_view cell, const json& number) {
        return number_in(cell, '.') == number.get<double>();
      };
      const json& position = point.at("position");
      if (cells.size() != 3 || !std::equal(cells.begin(), cells.end(), position.begin(), position.end(), is_read))
        throw Error("expected three numbers in each control point's position, and no other position");
      if (point.value("positionStatus", "defined") != "undefined")
        file.numbers.insert(file.numbers.end(), cells.begin(), cells.end());
    }
  }
  if (file.numbers.empty()) throw Error("expected a control point with a position, got none");
  return file;
} catch (const json::exception& error) {
  throw Error(std::string("expected 3D Slicer's markups: ") + error.what());
}

}  // namespace align
