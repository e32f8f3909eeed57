// Single-file NIfTI-1 and NIfTI-2. The two headers hold the same fields at other offsets and widths.
#include <cmath>

#include "core/io/formats.hpp"

namespace weft::detail::files {
namespace {

/// A number, or the first of a list of them.
struct Field {
  std::size_t offset;
  Element element;
};

struct Layout {
  std::int32_t header_bytes;
  std::size_t magic_offset;
  std::string_view magic;
  Field datatype, bitpix, dim, pixdim, vox_offset, scl_slope, scl_inter, qform_code, sform_code;
  /// The quaternion's b, c and d, then the shift.
  Field qform;
  /// Three rows of four.
  Field sform;
  /// The units are in the low byte of xyzt_units, and intent_p is three numbers.
  Field xyzt_units, toffset, intent_code, intent_p;

  /// Four bytes after the header say whether extensions follow.
  std::size_t first_data_offset() const { return static_cast<std::size_t>(header_bytes) + 4; }
};

constexpr Layout nifti1 = {.header_bytes = 348,
                           .magic_offset = 344,
                           .magic = {"n+1\0", 4},
                           .datatype = {70, Element::i16},
                           .bitpix = {72, Element::i16},
                           .dim = {40, Element::i16},
                           .pixdim = {76, Element::f32},
                           .vox_offset = {108, Element::f32},
                           .scl_slope = {112, Element::f32},
                           .scl_inter = {116, Element::f32},
                           .qform_code = {252, Element::i16},
                           .sform_code = {254, Element::i16},
                           .qform = {256, Element::f32},
                           .sform = {280, Element::f32},
                           .xyzt_units = {123, Element::u8},
                           .toffset = {136, Element::f32},
                           .intent_code = {68, Element::i16},
                           .intent_p = {56, Element::f32}};
constexpr Layout nifti2 = {.header_bytes = 540,
                           .magic_offset = 4,
                           .magic = {"n+2\0\r\n\x1a\n", 8},
                           .datatype = {12, Element::i16},
                           .bitpix = {14, Element::i16},
                           .dim = {16, Element::i64},
                           .pixdim = {104, Element::f64},
                           .vox_offset = {168, Element::i64},
                           .scl_slope = {176, Element::f64},
                           .scl_inter = {184, Element::f64},
                           .qform_code = {344, Element::i32},
                           .sform_code = {348, Element::i32},
                           .qform = {352, Element::f64},
                           .sform = {400, Element::f64},
                           .xyzt_units = {500, Element::i32},
                           .toffset = {216, Element::f64},
                           .intent_code = {504, Element::i32},
                           .intent_p = {80, Element::f64}};

constexpr int rgb_code = 128;
constexpr int rgba_code = 2304;
constexpr int aligned_space_code = 2;
constexpr int space_unit_bits = 0x07, time_unit_bits = 0x38;
constexpr ElementCode<int> nifti_codes[] = {{2, Element::u8},     {4, Element::i16},       {8, Element::i32},
                                            {16, Element::f32},   {64, Element::f64},      {256, Element::i8},
                                            {512, Element::u16},  {768, Element::u32},     {1024, Element::i64},
                                            {1280, Element::u64}, {rgb_code, Element::u8}, {rgba_code, Element::u8}};

constexpr std::int64_t colours_in(int code) { return code == rgb_code ? 3 : code == rgba_code ? 4 : 1; }

/// Calls `visitor` with a zero of the field's type and the offset of its item `index`. The standard's numeric fields
/// have these six types.
template <class Visitor>
auto visit_field(Field field, std::size_t index, const Visitor& visitor) {
  const std::size_t offset = field.offset + index * static_cast<std::size_t>(width_of(field.element));
  if (field.element == Element::u8) return visitor(std::uint8_t{}, offset);
  if (field.element == Element::i16) return visitor(std::int16_t{}, offset);
  if (field.element == Element::i32) return visitor(std::int32_t{}, offset);
  if (field.element == Element::i64) return visitor(std::int64_t{}, offset);
  return field.element == Element::f32 ? visitor(float{}, offset) : visitor(double{}, offset);
}

struct Header {
  ByteView bytes;
  std::endian order;
  Layout at;

  template <class T>
  T get(Field field, std::size_t index = 0) const {
    return visit_field(field, index, [&]<class Stored>(Stored, std::size_t offset) {
      return convert<T>(read_number<Stored>(&bytes[offset], order));
    });
  }
};

Header find_header(ByteView file) {
  for (const Layout& layout : {nifti1, nifti2}) {
    for (const std::endian order : {std::endian::little, std::endian::big}) {
      if (file.size() < 4 || read_number<std::int32_t>(file.data(), order) != layout.header_bytes) continue;
      const ByteView bytes = section(file, 0, static_cast<std::uint64_t>(layout.header_bytes), "header");
      const std::string_view magic = as_text(bytes).substr(layout.magic_offset, layout.magic.size());
      if (magic.starts_with("ni")) reject("expected a single-file NIfTI, got the header of a .hdr and .img pair");
      if (magic != layout.magic) reject("expected the magic {}, got {}", printable(layout.magic), printable(magic));
      return {bytes, order, layout};
    }
  }
  reject_format("a NIfTI file", file);
}

Scaling scaling_of(const Header& header) {
  const Scaling scaling{header.get<double>(header.at.scl_slope), header.get<double>(header.at.scl_inter)};
  // The standard marks unscaled data with 0, and nibabel with NaN.
  if (scaling.slope == 0 || !std::isfinite(scaling.slope)) return {};
  if (!std::isfinite(scaling.intercept))
    reject("expected a finite scl_inter, got {}", std::to_string(scaling.intercept));
  return scaling;
}

/// Of the file's seven axes, x first. Some writers count unused axes, and give them size 0.
Sizes sizes_of(const Header& header) {
  auto rank = header.get<std::int64_t>(header.at.dim);
  if (rank < 1 || rank > 7) reject("expected 1 to 7 axes, got {}", rank);
  while (rank > 2 && header.get<std::int64_t>(header.at.dim, static_cast<std::size_t>(rank)) == 0) --rank;
  Sizes sizes(7, 1);
  for (std::size_t axis = 1; std::cmp_less_equal(axis, rank); ++axis) {
    sizes[axis - 1] = header.get<std::int64_t>(header.at.dim, axis);
    if (sizes[axis - 1] < 1) reject("expected sizes of 1 or more, got dim[{}] = {}", axis, sizes[axis - 1]);
  }
  return sizes;
}

// bitpix only repeats what the datatype says, and some writers get it wrong.
StoredArray voxels_of(const Header& header, ByteView file) {
  const int code = header.get<int>(header.at.datatype);
  const std::optional<Element> element = find_element(nifti_codes, code);
  if (!element) reject("expected an integer, float32, float64 or RGB datatype, got code {}", code);
  const std::int64_t colours = colours_in(code);
  Sizes sizes = sizes_of(header);
  std::ranges::reverse(sizes);
  const std::int64_t count = checked_array(*element, header.order, sizes).numel();
  const std::int64_t depth = sizes.end()[-3];
  const std::int64_t height = sizes.end()[-2];
  const std::int64_t width = sizes.end()[-1];
  StoredArray voxels =
      checked_array(*element, header.order, {count / (depth * height * width), depth, height, width, colours},
                    colours == 1 ? scaling_of(header) : Scaling{});
  // Colours are interleaved in the file and planes in a tensor.
  std::rotate(voxels.shape.begin() + 1, voxels.shape.end() - 1, voxels.shape.end());
  std::rotate(voxels.strides.begin() + 1, voxels.strides.end() - 1, voxels.strides.end());

  const auto stated = header.get<double>(header.at.vox_offset);
  if (!(stated >= 0)) reject("expected a vox_offset of 0 or more, got {}", std::to_string(stated));
  // The standard reads an offset inside the header as the first one past it.
  const auto offset = std::max<std::uint64_t>(convert<std::uint64_t>(stated), header.at.first_data_offset());
  voxels.first = section(file, offset, static_cast<std::uint64_t>(voxels.stored_bytes()), "voxels").data();
  return voxels;
}

/// Two-dimensional files often leave the third spacing at 0.
double spacing_of(const Header& header, std::size_t axis) {
  const double spacing = std::abs(header.get<double>(header.at.pixdim, axis + 1));
  return spacing == 0 ? 1 : spacing;
}

Affine qform_of(const Header& header) {
  const auto b = header.get<double>(header.at.qform, 0);
  const auto c = header.get<double>(header.at.qform, 1);
  const auto d = header.get<double>(header.at.qform, 2);
  const double length = b * b + c * c + d * d;
  if (length > 1.001) reject("expected a unit quaternion, got a squared length of {}", std::to_string(length));
  // In a half turn `a` is 0, and the root would blow the others' rounding up into a visible rotation.
  const double rounding = header.at.qform.element == Element::f32 ? 3 * 0x1p-23 : 3 * 0x1p-52;
  const double a = 1 - length < rounding ? 0 : std::sqrt(1 - length);
  const double s = 2 / (a * a + length);
  const double rotation[3][3] = {{1 - s * (c * c + d * d), s * (b * c - a * d), s * (b * d + a * c)},
                                 {s * (b * c + a * d), 1 - s * (b * b + d * d), s * (c * d - a * b)},
                                 {s * (b * d - a * c), s * (c * d + a * b), 1 - s * (b * b + c * c)}};
  const double handedness = header.get<double>(header.at.pixdim) < 0 ? -1 : 1;
  Affine affine{};
  for (std::size_t row = 0; row < 3; ++row) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      affine[4 * row + axis] = rotation[row][axis] * spacing_of(header, axis) * (axis == 2 ? handedness : 1);
    }
    affine[4 * row + 3] = header.get<double>(header.at.qform, 3 + row);
  }
  return affine;
}

void check_affine(const Affine& affine) {
  for (const double entry : affine) {
    if (!std::isfinite(entry)) reject("expected a finite affine, got an entry of {}", std::to_string(entry));
  }
  // Leaves room for the rounding of an affine that was computed.
  if (std::max({std::abs(affine[12]), std::abs(affine[13]), std::abs(affine[14]), std::abs(affine[15] - 1)}) > 1e-5) {
    reject("expected an affine whose last row is 0 0 0 1, got {} {} {} {}", std::to_string(affine[12]),
           std::to_string(affine[13]), std::to_string(affine[14]), std::to_string(affine[15]));
  }
}

Affine affine_of(const Header& header) {
  Affine affine{};
  if (header.get<int>(header.at.sform_code) > 0) {
    for (std::size_t i = 0; i < 12; ++i) affine[i] = header.get<double>(header.at.sform, i);
  } else if (header.get<int>(header.at.qform_code) > 0) {
    affine = qform_of(header);
  } else {
    for (std::size_t axis = 0; axis < 3; ++axis) affine[5 * axis] = spacing_of(header, axis);
  }
  affine[15] = 1;
  check_affine(affine);
  return affine;
}

bool has_vectors(const io::NiftiInfo& info) {
  return info.intent == io::Intent::displacement || info.intent == io::Intent::vector;
}

/// Only once voxels_of has checked the sizes.
io::NiftiInfo info_in(const Header& header) {
  const auto finite_or = [&](Field field, std::size_t index, double otherwise) {
    const auto value = header.get<double>(field, index);
    return std::isfinite(value) ? value : otherwise;
  };
  const int units = header.get<int>(header.at.xyzt_units), space = units & space_unit_bits,
            time = units & time_unit_bits;
  const Sizes sizes = sizes_of(header);
  const std::int64_t components = sizes[4] * sizes[5] * sizes[6];
  io::NiftiInfo info = {.time_step = finite_or(header.at.pixdim, 4, 1),
                        .time_offset = finite_or(header.at.toffset, 0, 0),
                        .intent = static_cast<io::Intent>(header.get<std::int16_t>(header.at.intent_code)),
                        .components = components > 1 ? components : 0};
  if (has_vectors(info)) info.components = components;
  if (space <= static_cast<int>(io::SpaceUnit::micron)) info.space_unit = static_cast<io::SpaceUnit>(space);
  if (time <= static_cast<int>(io::TimeUnit::radians_per_second)) info.time_unit = static_cast<io::TimeUnit>(time);
  for (std::size_t i = 0; i < 3; ++i) info.intent_parameters[i] = finite_or(header.at.intent_p, i, 0);
  info.datatype = header.get<int>(header.at.datatype);
  info.is_flat = header.get<int>(header.at.dim) < 3;
  info.placement = {
      header.get<int>(header.at.qform_code), header.get<int>(header.at.sform_code), {}, affine_of(header)};
  for (std::size_t i = 0; i < 10; ++i)
    info.placement.qform[i] = i < 6 ? finite_or(header.at.qform, i, 0) : finite_or(header.at.pixdim, i - 6, 1);
  return info;
}

/// The file's seven axes, x first, for voxels of `shape`.
Sizes axes_for(const Sizes& shape, const io::NiftiInfo& info) {
  const std::int64_t components = info.components != 0 ? info.components : has_vectors(info) ? shape[1] : 1;
  if (components < 1 || shape[1] % components != 0) {
    reject("expected a number of components that divides the {} channels, got {}", shape[1], components);
  }
  return {shape[4], shape[3], shape[2], shape[1] / components, components, 1, 1};
}

}  // namespace

StoredVolume parse_nifti(ByteView file) {
  const Header header = find_header(file);
  StoredVolume volume = {voxels_of(header, file), affine_of(header), info_in(header)};
  volume.info.slope = volume.voxels.scaling.value().slope;
  volume.info.intercept = volume.voxels.scaling.value().intercept;
  return volume;
}

std::optional<std::string> as_nifti_datatype(const HostArray& voxels, const io::NiftiInfo& info) {
  const int code = info.datatype;
  // As a NIfTI-1 header holds them.
  const double slope = static_cast<float>(info.slope), intercept = static_cast<float>(info.intercept);
  const bool is_scaled = slope != 1 || intercept != 0;
  const std::optional<Element> element = find_element(nifti_codes, code);
  const auto colours = static_cast<std::size_t>(colours_in(code));
  if (voxels.shape.size() != 5 || voxels.shape[1] % colours_in(code) != 0 || voxels.bytes.empty()) return {};
  const auto plane = static_cast<std::size_t>(voxels.shape[2] * voxels.shape[3] * voxels.shape[4]);
  const auto converted = [&]<class To>(To) {
    return visit_dtype(voxels.dtype, [&]<class From>(From) -> std::optional<std::string> {
      const std::span values(reinterpret_cast<const From*>(voxels.bytes.data()), voxels.bytes.size() / sizeof(From));
      std::string bytes(values.size() * sizeof(To), '\0');
      for (std::size_t i = 0; i < values.size(); ++i) {
        const auto whole = is_scaled
                               ? convert<std::int64_t>(std::round((static_cast<double>(values[i]) - intercept) / slope))
                               : convert<std::int64_t>(values[i]);
        const From loaded =
            is_scaled ? convert<From>(static_cast<double>(whole) * slope + intercept) : static_cast<From>(whole);
        if (loaded != values[i] || !std::in_range<To>(whole) || (is_scaled && !std::is_floating_point_v<From>))
          return {};
        const std::size_t place =
            colours == 1 ? i : (i / plane / colours * plane + i % plane) * colours + i / plane % colours;
        write_number(&bytes[place * sizeof(To)], static_cast<To>(whole));
      }
      return bytes;
    });
  };
  if (element == Element::u8) return converted(std::uint8_t{});
  if (element == Element::i8) return converted(std::int8_t{});
  if (element == Element::u16) return converted(std::uint16_t{});
  if (element == Element::i16) return converted(std::int16_t{});
  if (element == Element::u32) return converted(std::uint32_t{});
  if (element == Element::i32) return converted(std::int32_t{});
  if (element == Element::i64) return converted(std::int64_t{});
  return element == Element::u64 ? converted(std::uint64_t{}) : std::nullopt;
}

std::string nifti_header(const HostArray& voxels, const Affine& affine, const io::NiftiInfo& info, bool is_converted) {
  const Sizes& shape = voxels.shape;
  if (shape.size() != 5 || shape[0] != 1 || voxels.bytes.empty()) {
    reject("expected data of shape [1, C, D, H, W] with no empty axis, got {}", shape);
  }
  check_affine(affine);
  const std::int64_t colours = is_converted ? colours_in(info.datatype) : 1;
  const Sizes axes = axes_for({1, shape[1] / colours, shape[2], shape[3], shape[4]}, info);
  const int space = static_cast<int>(info.space_unit), time = static_cast<int>(info.time_unit);
  if ((space & ~space_unit_bits) != 0 || (time & ~time_unit_bits) != 0)
    reject("expected a SpaceUnit and a TimeUnit, got {} and {}", space, time);
  const auto& [first, second, third] = info.intent_parameters;
  const std::array numbers = {info.time_step, info.time_offset, first, second, third};
  for (const double number : numbers) {
    if (!std::isfinite(number)) reject("expected finite times and intent parameters, got {}", std::to_string(number));
  }
  // More programs read NIfTI-1, so it serves whenever its 16-bit sizes and 32-bit floats do.
  const auto fits_f32 = [](double number) { return std::abs(number) < 1e38; };
  const bool fits_nifti1 = std::ranges::max(axes) <= 32767 && std::ranges::all_of(affine, fits_f32) &&
                           std::ranges::all_of(numbers, fits_f32);
  const Layout& at = fits_nifti1 ? nifti1 : nifti2;
  std::string header(at.first_data_offset(), '\0');
  const auto set = [&](Field field, std::size_t index, double value) {
    visit_field(field, index, [&]<class Stored>(Stored, std::size_t offset) {
      write_number(&header[offset], static_cast<Stored>(value));
    });
  };
  write_number(header.data(), at.header_bytes);
  header.replace(at.magic_offset, at.magic.size(), at.magic);
  const Element element =
      is_converted ? *find_element(nifti_codes, info.datatype) : element_of(promote(voxels.dtype, DType::u8));
  set(at.datatype, 0, is_converted ? info.datatype : find_code(nifti_codes, element));
  set(at.bitpix, 0, static_cast<double>(8 * colours * width_of(element)));
  set(at.dim, 0, axes[4] > 1 ? 5 : axes[3] > 1 ? 4 : info.is_flat && axes[2] == 1 ? 2 : 3);
  set(at.pixdim, 0, 1);
  for (std::size_t axis = 0; axis < 7; ++axis) {
    set(at.dim, axis + 1, static_cast<double>(axes[axis]));
    set(at.pixdim, axis + 1, axis < 3 ? std::hypot(affine[axis], affine[4 + axis], affine[8 + axis]) : 1);
  }
  set(at.pixdim, 4, info.time_step);
  set(at.toffset, 0, info.time_offset);
  set(at.xyzt_units, 0, space | time);
  set(at.intent_code, 0, static_cast<int>(info.intent));
  for (std::size_t i = 0; i < 3; ++i) set(at.intent_p, i, info.intent_parameters[i]);
  set(at.vox_offset, 0, static_cast<double>(header.size()));
  set(at.scl_slope, 0, is_converted ? static_cast<float>(info.slope) : 1);
  set(at.scl_inter, 0, is_converted ? static_cast<float>(info.intercept) : 0);
  set(at.sform_code, 0, aligned_space_code);
  for (std::size_t i = 0; i < 12; ++i) set(at.sform, i, affine[i]);
  if (const auto& [qform_code, sform_code, qform, placed] = info.placement; placed == affine) {
    constexpr int last_code = 5;
    if (!std::ranges::all_of(qform, fits_f32)) reject("expected a finite qform, got one that is not");
    const Affine spacing_alone = {qform[7], 0, 0, 0, 0, qform[8], 0, 0, 0, 0, qform[9], 0, 0, 0, 0, 1};
    if (qform_code <= 0 && sform_code <= 0 && affine != spacing_alone) return header;
    set(at.sform_code, 0, std::clamp(sform_code, 0, last_code));
    set(at.qform_code, 0, std::clamp(qform_code, 0, last_code));
    for (std::size_t i = 0; i < qform.size(); ++i) {
      if (qform[i] != 0) set(i < 6 ? at.qform : at.pixdim, i < 6 ? i : i - 6, qform[i]);
    }
  }
  return header;
}

}  // namespace weft::detail::files
