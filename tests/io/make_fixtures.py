"""Writes the small files in data/ with NumPy, safetensors, Pillow and nibabel.

expected.safetensors holds, under each file's name, the values that weft must load from it:
"FILE" for one array, and "FILE/NAME" for each of several.
"""

import gzip
import struct
import zlib
from pathlib import Path

import nibabel
import numpy as np
import safetensors
import safetensors.numpy
from PIL import Image, ImageOps, PngImagePlugin

DATA = Path(__file__).parent / "data"
WIDER = {"i1": "i4", "u2": "i4", "i2": "i4", "u4": "i8", "u8": "i8", "f2": "f4"}
CODES = ["b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
ORIENTATION_TAG = 0x0112

random = np.random.default_rng(0)
expected = {}


def expect(name, array):
    code = array.dtype.str[1:]
    expected[name] = array.astype(WIDER.get(code, code), order="C")


def sample(code, shape):
    """Values that reach the ends of the dtype's range."""
    dtype = np.dtype(code)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = random.normal(size=shape)
        ends = [info.max, -info.smallest_subnormal, -np.inf, np.nan, -0.0]
    else:
        ends = [np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)]
        values = random.integers(*ends, size=shape)
    values.flat[: len(ends)] = ends
    return values.astype(dtype)


def write_gzipped(name):
    (DATA / f"{name}.gz").write_bytes(gzip.compress((DATA / name).read_bytes(), mtime=0))
    for key in [key for key in expected if key.split("/")[0] == name]:
        expected[key.replace(name, f"{name}.gz")] = expected[key]


def write_numpy():
    def write(name, array, version=(1, 0)):
        with (DATA / name).open("wb") as file:
            np.lib.format.write_array(file, array, version)
        expect(name, np.load(DATA / name))

    write("plain.npy", sample("<f4", (2, 3)))
    write("fortran_big_endian.npy", np.asfortranarray(sample(">i2", (2, 3, 1, 4))))
    write("version2.npy", sample(">f8", (7,)), (2, 0))
    write("version3.npy", sample("b1", (2, 2)), (3, 0))
    write("scalar.npy", np.array(-7))
    write("empty.npy", np.zeros((2, 0, 3), "f4"))
    write_gzipped("plain.npy")

    little = {code: sample(f"<{code}", (2, 3)) for code in CODES}
    big = {f"big/{code}": sample(f">{code}", (3, 2)).T for code in CODES}
    np.savez(DATA / "stored.npz", **{"größe": little["f4"], "labels": little["u1"]})
    np.savez_compressed(DATA / "deflated.npz", **little, **big)
    np.savez(DATA / "nothing.npz")
    for name in ["stored.npz", "deflated.npz"]:
        for key, array in np.load(DATA / name).items():
            expect(f"{name}/{key}", array)


def write_safetensors():
    arrays = {code: sample(code, (2, 3)) for code in CODES}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3), "f4"), 'a "größe"': np.arange(2)}
    safetensors.numpy.save_file(arrays, DATA / "dtypes.safetensors", metadata={"format": "pt"})
    for key, array in arrays.items():
        expect(f"dtypes.safetensors/{key}", array)

    # NumPy has no bf16: it is the upper half of an f32.
    halves = (sample("f4", (2, 4)).view("u4") >> 16).astype("u2")
    entry = {"dtype": "bfloat16", "shape": halves.shape, "data": halves.tobytes()}
    (DATA / "bf16.safetensors").write_bytes(safetensors.serialize({"w": entry}))
    expect("bf16.safetensors/w", (halves.astype("u4") << 16).view("f4"))


def write_idx():
    for number, code in {8: "u1", 9: "i1", 11: "i2", 12: "i4", 13: "f4", 14: "f8"}.items():
        array = sample(f">{code}", (2, 1, 3))
        header = struct.pack(">HBB3I", 0, number, 3, *array.shape)
        (DATA / f"{code}.idx").write_bytes(header + array.tobytes())
        expect(f"{code}.idx", array)
    write_gzipped("u1.idx")


def expect_pixels(name, pixels, top):
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)[None]
    expect(name, planes.astype("f4") / np.float32(top))


def write_with_pillow(name, image, mode=None, **options):
    image.save(DATA / name, **options)
    upright = ImageOps.exif_transpose(Image.open(DATA / name))
    pixels = np.asarray(upright.convert(mode) if mode else upright)
    expect_pixels(name, pixels, 65535 if pixels.itemsize == 2 else 255)


def write_png_by_hand(name, pixels, bits, interlace, padding=b""):
    """Pillow writes neither interlaced files, nor 16-bit colour, nor 2- and 4-bit grey."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    def packed(row):
        return np.packbits((row.reshape(-1, 1) >> np.arange(bits)[::-1]) & 1).tobytes()

    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    passes = [pixels[y::dy, x::dx] for x, y, dx, dy in adam7] if interlace else [pixels]
    rows = b"".join(b"\0" + packed(row) for part in passes for row in part if row.size)
    height, width, channels = pixels.shape
    header = struct.pack(">II5B", width, height, bits, [0, 4, 2, 6][channels - 1], 0, 0, interlace)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows) + padding) + chunk(b"IEND", b"")
    (DATA / name).write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    Image.open(DATA / name).load()
    expect_pixels(name, pixels, 2**bits - 1)


def exif(orientation):
    tags = Image.Exif()
    tags[ORIENTATION_TAG] = orientation
    return tags


def write_images():
    rgba = Image.fromarray(sample("u1", (3, 5, 4)))
    rgb, grey = rgba.convert("RGB"), rgba.convert("L")
    for mode in ["L", "LA", "RGB", "RGBA"]:
        write_with_pillow(f"{mode.lower()}.png", rgba.convert(mode))
    write_with_pillow("one_bit.png", rgb.convert("1"), "L")
    write_with_pillow("grey16.png", Image.fromarray(sample("u2", (3, 5))))
    write_with_pillow("palette.png", rgb.quantize(4), "RGB", bits=2)
    write_with_pillow("palette_alpha.png", rgb.quantize(7), "RGBA", transparency=bytes([0, 90, 200]))
    write_with_pillow("grey_keyed.png", grey, "LA", transparency=grey.getpixel((1, 1)))
    write_with_pillow("turned.png", rgb, exif=exif(6))
    for name, bits, shape, interlace in [
        ("two_bits.png", 2, (3, 5, 1), False),
        ("four_bits_interlaced.png", 4, (9, 10, 1), True),
        ("rgb_interlaced.png", 8, (5, 9, 3), True),
        ("rgba16.png", 16, (3, 2, 4), False),
    ]:
        write_png_by_hand(name, random.integers(2**bits, size=shape), bits, interlace)

    smooth = rgb.resize((19, 10), Image.Resampling.BICUBIC)
    write_with_pillow("baseline.jpg", smooth, optimize=True)
    write_with_pillow("progressive.jpg", smooth, progressive=True)
    write_with_pillow("grey.jpg", smooth.convert("L"), optimize=True)
    write_with_pillow("cmyk.jpg", Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "RGB", optimize=True)
    for orientation in range(1, 9):
        write_with_pillow(f"exif{orientation}.jpg", grey, exif=exif(orientation), optimize=True)


def write_unusual_images():
    """Orientations outside an EXIF block, and a PNG with padding."""
    grey = Image.fromarray(sample("u1", (3, 5)))

    def text(keyword, value, **options):
        chunks = PngImagePlugin.PngInfo()
        (chunks.add_itxt if keyword.startswith("XML") else chunks.add_text)(keyword, value, **options)
        return chunks

    attribute = '<x:xmpmeta><rdf:Description tiff:Make="a" tiff:Orientation="6"/></x:xmpmeta>'
    element = "<x:xmpmeta><tiff:Orientation>8</tiff:Orientation></x:xmpmeta>"
    block = exif(5).tobytes()
    profile = f"\nexif\n{len(block):8}\n{block[:20].hex()}\n{block[20:].hex()}\n"
    write_with_pillow("xmp.jpg", grey, xmp=attribute.encode(), optimize=True)
    write_with_pillow("xmp_and_exif.jpg", grey, xmp=element.encode(), exif=exif(3), optimize=True)
    write_with_pillow("xmp.png", grey, pnginfo=text("XML:com.adobe.xmp", element))
    write_with_pillow("raw_profile.png", grey, pnginfo=text("Raw profile type exif", profile, zip=True))
    write_png_by_hand("padded.png", random.integers(256, size=(3, 5, 1)), 8, False, bytes(7))


def write_special_cases():
    """For tests of their own: a plain load does not give all that they hold."""
    folder = DATA.parent / "special"
    folder.mkdir(exist_ok=True)
    np.savez(folder / "mixed.npz", x=np.arange(3), names=["a", "bc"], z=[1j], things=np.array([{}]), y=np.ones(2))
    field = nibabel.Nifti1Image(np.arange(48, dtype="f4").reshape(2, 2, 2, 2, 3, order="F"), np.eye(4))
    field.header.set_xyzt_units("micron", "msec")
    field.header.set_zooms((1, 1, 1, 40, 1))
    field.header.set_intent("vector")
    field.header["toffset"] = 5
    field.to_filename(folder / "field.nii")


def write_nifti():
    turn = nibabel.eulerangles.euler2mat(0.3, -0.5, 1.1)
    oblique = nibabel.affines.from_matvec(turn * [0.5, 2, -3], [10, -20, 30])
    half_turn = nibabel.quaternions.angle_axis2mat(np.pi, [1, 2, 3])
    sheared = oblique + np.diag([0.25, 0, 0, 0])

    def write(name, kind, array, order="<", sform=None, qform=None, scaling=None, comment=None):
        header = kind.header_class(endianness=order)
        header.set_data_dtype(array.dtype)
        image = kind(array, None, header)
        image.set_qform(qform, 0 if qform is None else 1)
        image.set_sform(sform, 0 if sform is None else 2)
        if scaling:
            image.header.set_slope_inter(*scaling)
        if comment:
            image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", comment))
        image.to_filename(DATA / name)
        image = nibabel.load(DATA / name)
        if array.dtype.names:
            values = np.stack([np.asarray(image.dataobj)[colour] for colour in array.dtype.names], -1)
        else:
            values = image.get_fdata()
        depth_first = (*values.shape, 1)[2::-1]
        expect(f"{name}/data", values.T.reshape(1, -1, *depth_first).astype("f4"))
        expect(f"{name}/affine", image.affine)

    one, two = nibabel.Nifti1Image, nibabel.Nifti2Image
    colours = sample("u1", (4, 3, 2, 3)).view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    write("sform.nii", one, sample("f4", (4, 3, 2)), sform=sheared, qform=oblique)
    write("qform_big_endian.nii", one, sample("i2", (4, 3, 2)), ">", qform=oblique, scaling=(0.25, -3))
    write("half_turn.nii", one, sample("u1", (4, 3)), qform=nibabel.affines.from_matvec(half_turn))
    write("extension.nii", one, sample("u2", (2, 3, 2, 2)), sform=oblique, comment=b"an odd length")
    write("vectors.nii", one, sample("i1", (2, 2, 2, 1, 3)), sform=oblique)
    write("rgb.nii", one, colours, sform=oblique)
    write("two.nii", two, random.normal(size=(4, 3, 2)), sform=sheared, comment=b"version two")
    write("two_big_endian.nii", two, sample("u8", (2, 3, 2)), ">", qform=oblique, scaling=(0.1, 5))
    write_gzipped("sform.nii")


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    write_numpy()
    write_safetensors()
    write_idx()
    write_images()
    write_nifti()
    write_unusual_images()
    write_special_cases()
    safetensors.numpy.save_file(expected, DATA.parent / "expected.safetensors")
