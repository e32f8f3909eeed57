"""Usage: check.py BRIDGE. Passes NumPy's arrays through weft and back, and PyTorch's tensors if that is installed."""

import ctypes
import importlib.util
import os
import sys
import weakref
from ctypes import c_char_p, c_int64, c_void_p, py_object

if importlib.util.find_spec("numpy") is None:
    print(f"{sys.executable} has no NumPy")
    sys.exit(1 if os.environ.get("CI") else 77)

import numpy as np

FRESH, USED = b"dltensor", b"used_dltensor"
weft = ctypes.PyDLL(sys.argv[1])


def declared(function, result, *arguments):
    function.restype, function.argtypes = result, arguments
    return function


pointer_in = declared(ctypes.pythonapi.PyCapsule_GetPointer, c_void_p, py_object, c_char_p)
rename = declared(ctypes.pythonapi.PyCapsule_SetName, ctypes.c_int, py_object, c_char_p)
new_capsule = declared(ctypes.pythonapi.PyCapsule_New, py_object, c_void_p, c_char_p, c_void_p)
pass_through = declared(weft.pass_through, c_void_p, c_void_p)
sample = declared(weft.sample, c_void_p, c_void_p, c_void_p)
error_text = declared(weft.error_text, c_char_p)
live_bytes = declared(weft.live_bytes, c_int64)


def handed_over(array):
    capsule = array.__dlpack__()
    pointer = pointer_in(capsule, FRESH)
    rename(capsule, USED)
    return pointer


class FromWeft:
    def __init__(self, pointer):
        assert pointer, error_text()
        self.pointer = pointer

    def __dlpack__(self, **_):
        return new_capsule(self.pointer, FRESH, None)

    def __dlpack_device__(self):
        return (1, 0)


def through_weft(array, library=np):
    return library.from_dlpack(FromWeft(pass_through(handed_over(array))))


def check_dense_arrays_are_shared_until_the_last_user_is_gone():
    for dtype in (np.uint8, np.int32, np.int64, np.float32, np.float64):
        array = np.arange(24).reshape(2, 3, 4).astype(dtype)
        back, watch = through_weft(array), weakref.ref(array)
        assert back.dtype == dtype and np.array_equal(back, array) and back.ctypes.data == array.ctypes.data
        del array
        assert watch() is not None and back[1, 2, 3] == 23
        del back
        assert watch() is None


def check_strided_arrays_are_copied_and_let_go():
    whole = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    for view in (whole.T, whole[::-1, 1:, ::2], whole[..., 3], whole[:, :0], whole[1, 2, 3, ...]):
        references = sys.getrefcount(view)
        back = through_weft(view)
        assert back.shape == view.shape and np.array_equal(back, view)
        assert sys.getrefcount(view) == references + (view.ndim == 0)
        del back
        assert sys.getrefcount(view) == references
    assert live_bytes() == 0


def check_other_dtypes_are_refused_and_let_go():
    for dtype in ("float16", "int8", "uint16", "complex64"):
        array = np.zeros(3, dtype)
        references = sys.getrefcount(array)
        assert pass_through(handed_over(array)) is None and error_text().decode().endswith(f"got {dtype}")
        assert sys.getrefcount(array) == references


def check_pytorch():
    import torch

    mask = torch.rand(5, 3) > 0.5
    back = through_weft(mask, torch)
    assert back.dtype == torch.bool and back.equal(mask) and back.data_ptr() == mask.data_ptr()
    repeated = torch.arange(3.0).expand(4, 3)
    assert through_weft(repeated, torch).equal(repeated)
    image, grid = torch.rand(2, 9, 8, 3).permute(0, 3, 1, 2), 2 * torch.rand(2, 5, 6, 2) - 1
    sampled = torch.from_dlpack(FromWeft(sample(handed_over(image), handed_over(grid))))
    torch.testing.assert_close(sampled, torch.nn.functional.grid_sample(image, grid, align_corners=False))
    assert live_bytes() > 0
    del sampled
    assert live_bytes() == 0


check_dense_arrays_are_shared_until_the_last_user_is_gone()
check_strided_arrays_are_copied_and_let_go()
check_other_dtypes_are_refused_and_let_go()
print("NumPy", np.__version__, "agrees")
if importlib.util.find_spec("torch") is not None:
    check_pytorch()
    print("PyTorch agrees")
