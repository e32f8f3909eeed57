"""Writes a set of cases as STEM.tsv (what to call) and STEM.safetensors (the arrays)."""

import json
import struct

import numpy as np

DTYPES = {"float64": "F64", "float32": "F32", "int64": "I64", "int32": "I32", "uint8": "U8"}


def option_text(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ",".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)


class CaseFile:
    def __init__(self) -> None:
        self.rows: list[str] = []
        self.arrays: dict[str, np.ndarray] = {}

    def add(
        self, op: str, source: str, options: dict[str, object], arrays: dict[str, np.ndarray], name: str = ""
    ) -> None:
        name = name or f"{op}_{len(self.rows):03}"
        text = " ".join(f"{key}={option_text(value)}" for key, value in options.items())
        self.rows.append(f"{name}\t{op}\t{source}\t{text}\n")
        for role, array in arrays.items():
            self.arrays[f"{name}.{role}"] = np.array(array, order="C")

    def write(self, stem: str) -> None:
        header, offset = {}, 0
        for key, array in self.arrays.items():
            span = [offset, offset + array.nbytes]
            header[key] = {"dtype": DTYPES[array.dtype.name], "shape": array.shape, "data_offsets": span}
            offset = span[1]
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        with open(f"{stem}.safetensors", "wb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            for array in self.arrays.values():
                file.write(array.tobytes())
        with open(f"{stem}.tsv", "w") as file:
            file.writelines(self.rows)
        print(f"{len(self.rows)} cases")


def nearest_indices(n: int, m: int, align: str) -> list[int]:
    """The exact nearest-resize rule, used to leave out sizes where a peer's float rounding departs from it."""
    if align == "half_pixel":
        return [(2 * i + 1) * n // (2 * m) for i in range(m)]
    if align == "corners":
        return [(2 * i * (n - 1) + m - 1) // (2 * (m - 1)) if m > 1 else 0 for i in range(m)]
    return [i * n // m for i in range(m)]
