// Fashion-MNIST, by Zalando Research.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include <weft/weft.hpp>

namespace example {

/// Where Debian's dataset-fashion-mnist puts it.
inline constexpr auto fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

/// The first `count` pictures of "train" or "t10k", as bytes [N, 28, 28], and their labels.
inline weft::Tensors load_fashion_mnist(const std::filesystem::path& folder, const std::string& split, int count) {
  const std::filesystem::path images = folder / (split + "-images-idx3-ubyte.gz");
  if (!exists(images)) {
    throw std::runtime_error("no " + images.string() + "; install dataset-fashion-mnist, or give --data");
  }
  weft::Tensors data = {slice(weft::io::load_idx(images), 0, 0, count),
                        slice(weft::io::load_idx(folder / (split + "-labels-idx1-ubyte.gz")), 0, 0, count)};
  eval(data);
  return data;
}

}  // namespace example
