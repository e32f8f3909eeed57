"""Usage: python science_cases.py STEM [SEED]. Decompositions and Fourier transforms.

Eigenvectors and singular vectors are defined only up to their signs, so their products are compared.
"""

import sys

import torch
from op_cases import case
from pytorch_cases import cases, uniform
from torch import fft, linalg


def end_to_end(*parts):
    return torch.cat([part.flatten() for part in parts])


def regular(*shape):
    return (uniform(*shape) + 2 * torch.eye(*shape[-2:])).float().double()


def definite(*shape):
    a = regular(*shape)
    return (a @ a.mT + torch.eye(shape[-1])).float().double()


def spectrum(a):
    values, vectors = linalg.eigh(a + a.mT)
    return end_to_end(values, vectors * vectors[..., :1, :])


def singular_parts(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return end_to_end(s, u * vh[..., :1].mT, vh * u[..., :1, :].mT)


def matrix_cases():
    for shape in ((1, 1), (2, 3, 3), (11, 11)):
        case("cholesky", lambda a: linalg.cholesky(a + a.mT), definite(*shape))
        case("slogdet", lambda a: end_to_end(*linalg.slogdet(a)), regular(*shape).flip(-1))
        case("eigh", spectrum, uniform(*shape))
    case("solve", linalg.solve, regular(2, 1, 10, 10).flip(-2), uniform(3, 10, 2))
    for upper, left, unit in ((False, True, False), (True, True, True), (True, False, False), (False, False, True)):
        options = {"upper": upper, "left": left, "unitriangular": unit}
        b = uniform(2, 10, 3) if left else uniform(2, 3, 10)
        case("solve_triangular", lambda a, b: linalg.solve_triangular(a, b, **options), regular(10, 10), b, **options)
    for shape in ((2, 4, 4), (6, 3), (2, 3, 5)):
        case("qr", lambda a: end_to_end(*linalg.qr(a)), regular(*shape))
        case("svd", singular_parts, uniform(*shape))
        case("lstsq", lambda a, b: linalg.pinv(a) @ b, regular(*shape), uniform(*shape[:-1], 2))


def fourier_cases():
    for shape, axes in (((1,), [0]), ((2, 7), [-1]), ((48,), [0]), ((131,), [0]), ((3, 2, 4), [2, 0])):
        for name in ("fft", "ifft"):
            transform = getattr(fft, f"{name}n")
            case(
                name,
                lambda z: torch.view_as_real(transform(torch.complex(z[..., 0], z[..., 1]), dim=axes)),
                uniform(*shape, 2),
                axes=axes,
            )
        case("rfft", lambda x: torch.view_as_real(fft.rfftn(x, dim=axes)), uniform(*shape), axes=axes)
    for shape, n, axes in (((2, 5), 8, [-1]), ((5,), 9, [0]), ((5,), 4, [0]), ((3,), 70, [0]), ((4, 3), 6, [1, 0])):
        sizes = [*(shape[axis] for axis in axes[:-1]), n]
        case(
            "irfft",
            lambda z: fft.irfftn(torch.complex(z[..., 0], z[..., 1]), sizes, axes),
            uniform(*shape, 2),
            n=n,
            axes=axes,
        )


if __name__ == "__main__":
    torch.manual_seed(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    matrix_cases()
    fourier_cases()
    cases.write(sys.argv[1])
