"""Checks that what weft writes opens in NumPy, safetensors, Pillow and nibabel, with the right values.

Usage: check.py WEFT_RESAVE

Every fixture goes through weft, and so do the files of Debian's dataset-fashion-mnist and
mricron-data where they are installed.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file

TESTS = Path(__file__).parent.parent
EXPECTED = load_file(TESTS / "expected.safetensors")


def check_volume(path, data, affine):
    image = nibabel.load(path)
    assert_array_equal(np.asarray(image.dataobj).T.reshape(data.shape), data)
    assert image.shape[:3] == data.shape[:-4:-1]
    assert_allclose(image.affine, affine, atol=1e-5)
    assert_allclose(image.header.get_zooms()[:3], nibabel.affines.voxel_sizes(affine), rtol=1e-6)


def check_image(path, planes, mean_error):
    pixels = np.atleast_3d(Image.open(path))
    loaded = pixels.transpose(2, 0, 1)[None] / np.iinfo(pixels.dtype).max
    assert loaded.shape == planes.shape
    assert np.abs(loaded - planes).mean() <= mean_error


def check_fixture(path, resave):
    name = path.name
    if ".nii" in name:
        for suffix in [".nii", ".nii.gz"]:
            check_volume(resave(path, suffix), EXPECTED[f"{name}/data"], EXPECTED[f"{name}/affine"])
    elif path.suffix == ".npy" or ".idx" in name:
        assert_array_equal(np.load(resave(path, ".npy")), EXPECTED[name], strict=True)
    elif path.suffix in {".npz", ".safetensors"}:
        arrays = {f"{name}/{key}": array for key, array in load_file(resave(path, ".safetensors")).items()}
        assert set(arrays) == {key for key in EXPECTED if key.startswith(f"{name}/")}
        for key, array in arrays.items():
            assert_array_equal(array, EXPECTED[key], strict=True)
    elif path.suffix == ".png":
        # Pillow keeps 8 bits of 16-bit colour.
        check_image(resave(path, ".png"), EXPECTED[name], 1 / 255 if name == "rgba16.png" else 1e-7)
    elif path.suffix == ".jpg":
        check_image(resave(path, ".jpg"), EXPECTED[name], 3 / 255)


def check_real_files(resave):
    for path in sorted(Path("/usr/share/datasets/fashion-mnist").glob("*.gz")):
        contents = gzip.decompress(path.read_bytes())
        shape = np.frombuffer(contents, ">u4", contents[3], 4)
        array = np.frombuffer(contents, "u1", offset=4 + shape.nbytes).reshape(shape)
        assert_array_equal(np.load(resave(path, ".npy")), array, strict=True)
    for path in sorted(Path("/usr/share/mricron/templates").glob("*.nii.gz")):
        image = nibabel.load(path)
        check_volume(resave(path, ".nii"), image.get_fdata(dtype="f4").T, image.affine)


def main(program, folder):
    written = []

    def resave(path, suffix):
        output = folder / f"output{suffix}"
        subprocess.run([program, path, output], check=True)
        written.append(path)
        return output

    for path in sorted((TESTS / "data").iterdir()):
        check_fixture(path, resave)
    long_axis = np.arange(80_000, dtype="f4").reshape(1, 2, 40_000)
    nibabel.Nifti2Image(long_axis.T, np.eye(4)).to_filename(folder / "long.nii")
    check_volume(resave(folder / "long.nii", ".nii"), long_axis, np.eye(4))
    check_real_files(resave)
    print(f"{len(written)} files that weft wrote open with the right values")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
