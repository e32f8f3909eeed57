// weft_resave INPUT OUTPUT: loads a file and saves what it holds in the format that OUTPUT's extension names.
#include <iostream>

#include <weft/io.hpp>

namespace io = weft::io;

int main(int argc, char** argv) try {
  if (argc != 3) throw weft::Error("usage: weft_resave INPUT OUTPUT");
  const io::Path input = argv[1];
  const io::Path output = argv[2];
  if (output.extension() == ".npy") {
    io::save_npy(output, input.extension() == ".npy" ? io::load_npy(input) : io::load_idx(input));
  } else if (output.extension() == ".safetensors") {
    io::save_safetensors(output, input.extension() == ".npz" ? io::load_npz(input) : io::load_safetensors(input));
  } else if (output.extension() == ".nii" || output.extension() == ".gz") {
    io::save_nifti(output, io::load_nifti(input));
  } else {
    io::save_image(output, io::load_image(input));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
