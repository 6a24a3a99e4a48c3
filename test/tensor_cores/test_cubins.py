"""The shipped products build for each GPU that has tensor cores, and the assembler lets them overlap."""

import re
import subprocess

import pytest

from .schedules import KERNELS

SHARED_KIBIBYTES = {"sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_90": 227, "sm_100": 227, "sm_120": 99}
LARGE = ["--param=n=4096", "--param=m=4096", "--param=p=4096"]
HEADS = ["--type=T=bf16", "--param=heads=8", "--param=key_heads=2", "--param=dim=128"]
CALLS = {
    "attention": ["attention.knl", *HEADS],
    "linear": ["linear.knl", "--type=T=bf16", *LARGE],
    "linear_with_bias": ["linear.knl", "--kernel=linear_with_bias", "--type=T=f16", "--param=activation=1", *LARGE],
    "scaled_linear": ["scaled_linear.knl", "--type=Q=f8e4m3", "--type=T=bf16", *LARGE],
    "nf4_linear": ["nf4_linear.knl", "--type=T=bf16", "--param=blocksize=64", "--param=n=16", *LARGE[1:]],
    "nf4_linear_of_many_rows": ["nf4_linear.knl", "--type=T=bf16", "--param=blocksize=64", *LARGE],
    "in_warps": ["linear.knl", "--schedule=in_warps", "--type=T=bf16", *LARGE],
}
# A build takes seconds, so one kernel gets every GPU, and the others a few.
ARCHITECTURES = {
    "attention": ["sm_86", "sm_90"],
    "linear": list(SHARED_KIBIBYTES),
    "linear_with_bias": ["sm_90"],
    "scaled_linear": ["sm_89", "sm_90"],
    "nf4_linear": ["sm_86", "sm_90"],
    "nf4_linear_of_many_rows": ["sm_90"],
    "in_warps": ["sm_120"],
}


@pytest.mark.parametrize(("name", "arch"), [(name, arch) for name in CALLS for arch in ARCHITECTURES[name]])
def test_it_builds_and_fits(program, tmp_path, name, arch):
    def compiled(*options):
        command = [program, *CALLS[name], f"--arch={arch}", *options]
        return subprocess.run(command, cwd=KERNELS, capture_output=True, text=True, check=False)

    cuda = compiled()
    assert cuda.returncode == 0, cuda.stderr
    sizes = re.findall(r"with (\d+) bytes of dynamic shared memory", cuda.stdout)
    assert all(int(size) <= SHARED_KIBIBYTES[arch] << 10 for size in sizes)
    assert ("wgmma.mma_async" if arch == "sm_90" and name != "in_warps" else "mma.sync") in cuda.stdout

    done = compiled("--emit=cubin", "-o", tmp_path / "k.cubin")
    if done.returncode != 0 and re.search(f"NVRTC.*{arch}|{arch}.*NVRTC", done.stderr):
        pytest.skip(done.stderr)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "k.cubin").read_bytes().startswith(b"\x7fELF")
