// Telling a file's format from its first bytes.
#include "core/io/bytes.hpp"

namespace weft::detail::files {
namespace {

/// What a file is, if it is of a common kind that no loader reads. Empty otherwise.
std::string_view foreign_format(std::string_view text) {
  using namespace std::string_view_literals;
  const std::string_view head = text.substr(0, 4096);
  const auto has = [&](std::string_view part) { return head.find(part) != std::string_view::npos; };
  const auto has_at = [&](std::size_t offset, std::string_view part) {
    return head.substr(std::min(offset, head.size())).starts_with(part);
  };
  if (has_at(128, "DICM") || has_at(0, "\x08\0\x05\0"sv)) return "a DICOM file";
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (has_at(0, magic)) return "a TIFF image";
  }
  if (has_at(0, "NRRD000")) return "an NRRD file";
  if (has("NDims") && has("ElementDataFile")) return "a MetaImage file";
  if (has_at(0, "#Insight Transform")) return "an ITK transform";
  if (has_at(0, "GIF8")) return "a GIF image";
  if (has_at(0, "RIFF") && has_at(8, "WEBP")) return "a WebP image";
  if (has_at(0, "BM") && has_at(6, "\0\0\0\0"sv)) return "a BMP image";
  if (has_at(0, "\x89HDF")) return "an HDF5 file";
  return {};
}

/// For what people take to be a checkpoint: what it is, and the way to its tensors. Empty otherwise.
std::string_view foreign_checkpoint(std::string_view text) {
  const std::string_view head = text.substr(0, 4096);
  const bool is_zipped =
      head.starts_with("PK\x03\x04") && head.substr(0, 512).find("/data.pkl") != std::string_view::npos;
  if (is_zipped || head.starts_with("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) {
    return "a PyTorch checkpoint; convert its state_dict in Python with: import torch, safetensors.torch as st; "
           "st.save_file({k: v.contiguous().clone() for k, v in torch.load('model.pt', map_location='cpu').items()}, "
           "'model.safetensors')";
  }
  if (head.starts_with('{') && head.find("\"weight_map\"") != std::string_view::npos)
    return "the index of a sharded checkpoint; load each .safetensors file that its weight_map names, and merge them";
  return {};
}

}  // namespace

Format format_of(ByteView file) {
  const std::string_view text = as_text(file);
  if (!foreign_checkpoint(text).empty()) return Format::unknown;
  // A safetensors file opens with a length, which can spell a signature, and then has a brace where no other does.
  const bool may_be_safetensors = text.size() > 8 && text[8] == '{';
  if (text.starts_with("\x1f\x8b\x08") && !may_be_safetensors) return Format::gzip;
  if (text.starts_with("PK\x03\x04") || text.starts_with("PK\x05\x06")) return Format::zip;
  if (text.starts_with("\x93NUMPY")) return Format::npy;
  if (text.starts_with("\x89PNG\r\n\x1a\n")) return Format::png;
  if (text.starts_with("\xff\xd8\xff")) return Format::jpeg;
  return Format::unknown;
}

void reject_format(std::string_view format, ByteView file) {
  if (file.empty()) reject("expected {}, got an empty file", format);
  if (const std::string_view kind = foreign_checkpoint(as_text(file)); !kind.empty())
    reject("expected {}, got {}", format, kind);
  if (const std::string_view kind = foreign_format(as_text(file)); !kind.empty()) {
    reject(
        "expected {}, got {}; weft reads pictures as PNG or JPEG, scans as NIfTI, and "
        "arrays as .npy, .npz, safetensors or IDX",
        format, kind);
  }
  switch (format_of(file)) {
    case Format::gzip: reject("expected {}, got gzip data", format);
    case Format::zip: reject("expected {}, got a zip archive", format);
    case Format::npy: reject("expected {}, got a .npy file", format);
    case Format::png: reject("expected {}, got a PNG image", format);
    case Format::jpeg: reject("expected {}, got a JPEG image", format);
    case Format::unknown: break;
  }
  reject("expected {}, got {} bytes that start with {}", format, file.size(), printable(as_text(file).substr(0, 12)));
}

}  // namespace weft::detail::files
