"""The peers' side of benches/workloads/fourier.rs. CuPy's transforms are cuFFT's, as PyTorch's are."""

from collections.abc import Callable
from typing import Any

Calls = dict[str, Callable[[], object]]


def has(name: str) -> bool:
    return name.split()[0] in ("fft", "ifft", "fftn", "rfft", "irfft", "power")


def torch_calls(torch: Any, name: str, n: int) -> Calls:
    call, kind, sizes = name.split()
    shape, real = [int(size) for size in sizes.split("x")], getattr(torch, f"float{kind[1:]}")
    x, window = (torch.rand(size, device="cuda", dtype=real) for size in (shape, shape[-1:]))
    if call == "power":
        z = torch.complex(x, x)
        return {"PyTorch": lambda: torch.fft.fft(z * window).abs().square()}
    given = x if call == "rfft" else torch.fft.rfft(x) if call == "irfft" else torch.complex(x, x)
    return {"PyTorch": lambda: getattr(torch.fft, call)(given)}
