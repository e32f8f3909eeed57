#include "core/io/safetensors_reader.hpp"

#include <weft/backend.hpp>

#include "core/graph/node.hpp"

namespace weft::detail::files {

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) : file_(path) {
  Bytes room;
  const auto size = [&] { return whole_ ? whole_->size() : file_.size(); };
  const auto head = [&](std::uint64_t count) {
    room.resize(std::min(count, size()));
    return bytes_at(0, {room.data(), room.size()});
  };
  constexpr std::uint64_t signature_bytes = 64;
  if (file_.size() == 0) whole_.emplace(file_.read_all());
  if (format_of(head(signature_bytes)) == Format::gzip)
    whole_.emplace(gunzip(whole_ ? whole_->view() : file_.read_all().view()));
  arrays_ = parse_safetensors(head, size());
}

std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> all;
  all.reserve(arrays_.size());
  for (const auto& entry : arrays_) all.push_back(entry.first);
  return all;
}

ByteView SafetensorsReader::bytes_at(std::uint64_t offset, std::span<std::uint8_t> room) const {
  if (whole_) return whole_->view().subspan(offset, room.size());
  file_.read(offset, room);
  return room;
}

NamedTensors SafetensorsReader::load(const std::vector<std::string>& wanted) const {
  // As stored and as converted, a piece stays in the second-level cache.
  constexpr std::int64_t piece_elements = 64 << 10;
  struct Piece {
    const PlacedArray* source;
    std::int64_t first;
    std::uint8_t* tensor;
  };
  std::map<std::string, const PlacedArray*> chosen;
  std::uint64_t total = 0;
  for (const std::string& name : wanted.empty() ? names() : wanted) {
    const auto found = arrays_.find(name);
    if (found == arrays_.end())
      reject("expected a tensor named {}, got none among its {}; safetensors_names lists them", printable(name),
             arrays_.size());
    if (const std::string& dtype = found->second.foreign_dtype; !dtype.empty())
      reject("tensor {}: expected BOOL, an integer dtype, F16, BF16, F32 or F64, got {}", printable(name), dtype);
    if (chosen.emplace(name, &found->second).second) count_bytes(total, found->second.array);
  }
  NamedTensors tensors;
  std::vector<Piece> pieces;
  for (const auto& [name, source] : chosen) {
    const BufferPtr buffer = make_buffer(source->array.decoded_bytes());
    tensors.emplace(name, make_input({source->array.shape, source->array.dtype()}, buffer));
    for (std::int64_t first = 0; first < source->array.numel(); first += piece_elements)
      pieces.push_back({source, first, buffer->as<std::uint8_t>()});
  }
  parallel_for(std::ssize(pieces), [&](std::int64_t i) {
    const auto& [source, first, tensor] = pieces[i];
    const Element element = source->array.element;
    StoredArray piece =
        checked_array(element, std::endian::little, {std::min(piece_elements, source->array.numel() - first)});
    std::uint8_t* const place = tensor + first * size_of(piece.dtype());
    const bool is_as_stored = element == element_of(piece.dtype()) && element != Element::boolean;
    const Scratch room(is_as_stored ? 0 : piece.stored_bytes());
    piece.first = bytes_at(source->offset + first * width_of(element), {is_as_stored ? place : room.as<std::uint8_t>(),
                                                                        static_cast<std::size_t>(piece.stored_bytes())})
                      .data();
    if (piece.first != place) piece.decode(place);
  });
  return tensors;
}

}  // namespace weft::detail::files
