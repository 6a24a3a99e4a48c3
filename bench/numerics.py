"""The matrix product against cuBLAS, and the stencil, the element kernel and the sparse kernels against PyTorch."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from racing import KERNELS, Contender, Floor, Race, case_name, race, rotation

import polyc


def compare(
    workload: str, case: str, peer: Contender, ours: Contender, tensors: list[torch.Tensor], floor: Floor
) -> Race:
    """Both contenders take the tensors, of which the last is the output."""
    want = peer(*tensors[:-1], torch.zeros_like(tensors[-1]))
    return race(
        workload,
        case,
        {"PyTorch": {"": peer}, "polyc": {"": ours}},
        rotation(*tensors),
        lambda got: torch.allclose(got.nan_to_num(), want, rtol=1e-4, atol=1e-4 * want.float().abs().mean().item()),
        floor(sum(tensor.nbytes for tensor in tensors[:-1]), want.nbytes),
    )


def matrix_products(floor: Floor) -> Iterator[Race]:
    torch.backends.cuda.matmul.allow_tf32 = False
    matmul = polyc.load(KERNELS / "matmul.knl")
    for size in (4096, 4000, 2048):
        yield compare(
            "Matrix product",
            case_name((size,) * 3, torch.float32),
            lambda a, b, c: torch.mm(a, b, out=c),
            lambda a, b, c: matmul(a=a, b=b, c=c),
            [torch.randn(size, size, device="cuda") for _ in range(3)],
            floor,
        )


def torch_stencil(u: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    inside = (slice(1, -1),) * 3
    sides = sum(
        u[(*inside[:axis], end, *inside[axis + 1 :])] for axis in range(3) for end in (slice(-2), slice(2, None))
    )
    out[inside] = 0.25 * u[inside] + 0.125 * sides
    return out.nan_to_num_()


def stencils(floor: Floor) -> Iterator[Race]:
    stencil = polyc.load(KERNELS / "stencil_3d.knl")
    for size, dtype in ((512, torch.float32), (384, torch.float64)):
        yield compare(
            "3-D stencil",
            case_name((size,) * 3, dtype),
            torch_stencil,
            lambda u, out: stencil(u=u, out=out, center=0.25, side=0.125),
            [torch.randn((size,) * 3, device="cuda", dtype=dtype) for _ in range(2)],
            floor,
        )


def element_gradient(floor: Floor) -> Race:
    elements, nodes = 500_000, 20
    gradient = polyc.load(KERNELS / "dg_gradient.knl")
    shapes = ((3, nodes, nodes), (elements, 3, 3), (elements, nodes), (3, elements, nodes))
    return compare(
        "DG gradient",
        case_name((elements, nodes), torch.float32),
        lambda d, j, u, _: torch.einsum("exr,rei->xei", j, u @ d),
        lambda d, j, u, out: gradient(derivative=d, inverse_jacobian=j, u=u, gradient=out),
        [torch.randn(shape, device="cuda") for shape in shapes],
        floor,
    )


def sparse_product(floor: Floor) -> Race:
    rows, band = 1 << 21, 27
    starts = torch.arange(rows + 1, device="cuda", dtype=torch.int32) * band
    near = torch.arange(rows, device="cuda")[:, None] + torch.arange(band, device="cuda") ** 2
    columns = (near % rows).sort().values.int().flatten()
    matvec = polyc.load(KERNELS / "csr_matvec.knl")
    return compare(
        "CSR product",
        f"{rows} rows of {band} f32",
        lambda starts, columns, values, x, _: torch.sparse_csr_tensor(starts, columns, values, (rows, rows)) @ x,
        lambda starts, columns, values, x, y: matvec(starts=starts, columns=columns, values=values, x=x, y=y),
        [starts, columns, *(torch.randn(count, device="cuda") for count in (rows * band, rows, rows))],
        floor,
    )


def prefix_sums(floor: Floor) -> Race:
    scan = polyc.load(KERNELS / "scan.knl")
    x = torch.randn(16384, 4096, device="cuda")
    return compare(
        "Scan",
        case_name(x.shape, x.dtype),
        lambda x, y: torch.cumsum(x, -1, out=y),
        lambda x, y: scan(x=x, y=y),
        [x, torch.empty_like(x)],
        floor,
    )


def histogram(floor: Floor) -> Race:
    samples = torch.randint(256, (1 << 28,), device="cuda", dtype=torch.uint8)
    want = torch.bincount(samples).int()
    count = polyc.load(KERNELS / "histogram.knl")
    return race(
        "Histogram",
        f"{len(samples)} u8",
        {"polyc": {"": lambda samples, counts: count(samples=samples, counts=counts)}},
        rotation(samples, torch.zeros_like(want)),
        lambda got: torch.equal(got, want),
        floor(samples.nbytes, want.nbytes),
    )


def measure(floor: Floor, quick: bool) -> Iterator[Race]:
    yield from matrix_products(floor)
    yield from stencils(floor)
    yield element_gradient(floor)
    yield prefix_sums(floor)
    yield histogram(floor)
    yield sparse_product(floor)
