#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) {
  const StoredVolume volume = parse_nifti(file);
  const Bytes elements = decoded(volume.voxels);
  Sizes shape = volume.voxels.shape;
  shape[1] *= std::exchange(shape[0], 1);
  const std::string header = nifti_header({DType::f32, shape, elements.view()}, volume.affine, volume.info);
  require_round_trip(fmt::format("{}{}", header, as_text(elements.view())), elements,
                     [](ByteView written) { return parse_nifti(written).voxels; });
}

}  // namespace weft::detail::files
