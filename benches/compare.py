"""Runs the benchmark and the peers, and prints their times and ratios as Markdown tables."""

import argparse
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

HERE = Path(__file__).resolve().parent
JAX = ("JAX", "JAX scan", "JAX fori_loop")
PEERS = ("PyTorch", "torch.compile", "CuPy", *JAX, "NumPy")

# For each kind of device and row: whom gpuvec is held against (the fastest, if several), and the
# most that the ratio of the times may be. SAME_SPEED is f32's `add`, at the same bytes a second.
SAME_SPEED = "f32 add"
Target = tuple[tuple[str, ...], float]


def rows(
    names: str, log_length: int, against: str | tuple[str, ...], ratio: float
) -> list[tuple[str, Target]]:
    others = (against,) if isinstance(against, str) else against
    return [(f"{name} 2^{log_length}", (others, ratio)) for name in names.split(", ")]


def square(side: int, layout: str = "nn") -> str:
    return f"1x{side}x{side}x{side} {layout}"


def products(
    kind: str, shapes: list[str], ratio: float, against: tuple[str, ...] = PEERS
) -> list[tuple[str, Target]]:
    terms = [math.prod(map(int, shape.split()[0].split("x"))) for shape in shapes]
    names = [f"matmul {kind} {s} 2^{n.bit_length() - 1}" for s, n in zip(shapes, terms, strict=True)]
    return [(name, (against, ratio)) for name in names]


def linear_algebra(calls: str, shapes: str) -> list[str]:
    sizes = {shape: math.prod(map(int, shape.split("x"))).bit_length() - 1 for shape in shapes.split()}
    kinds = product(calls.split(), ("f32", "f64"), sizes)
    return [f"linalg {call} {kind} {shape} 2^{sizes[shape]}" for call, kind, shape in kinds]


# Groups of rows, with the most for the geometric mean of their ratios, and for any one of them.
FACTORISATIONS, SQUARES = "cholesky lu substitute inv", "1x1024x1024 1x4096x4096"
PROGRAMS = [
    "Jacobi 2-D",
    "heat 3-D",
    "FDTD",
    "diffusion",
    "Gray-Scott",
    "N bodies",
    "covariance",
    "power iteration",
    "gemver",
    "k-means",
    "Sinkhorn",
    "convolution layers",
    "encoder 1x16",
    "encoder 64x128",
]
GROUPS = {
    "Whole programs, replayed": ([f"replayed {name} 2^24" for name in PROGRAMS], 0.8, 1.5),
    "Large factorisations": (linear_algebra(FACTORISATIONS, f"{SQUARES} 1x8192x8192"), 1.25, 2.0),
    "Batches of them": (linear_algebra(FACTORISATIONS, "262144x4x4 16384x32x32 512x128x128"), 0.5, 1.25),
    "QR, and tall matrices": (
        linear_algebra("qr", SQUARES) + linear_algebra("qr lstsq svd", "1x1048576x64"),
        1.0,
        1.5,
    ),
    "Small spectra": (linear_algebra("eigh svd", "16384x4x4 16384x32x32"), 0.5, 1.0),
    "Large spectra": (linear_algebra("eigh svd", SQUARES), 1.5, 3.0),
}
SQUARE = "plus row square, plus column square, column sums square, row sums square"
OTHER_DATA = (
    "mean_var f64 normal, cumsum f64 normal, sort f64 normal, argsort f64 normal, "
    "cumsum i64 random, sort i64 few, unique i64 few"
)
FIRST_CALLS = (
    "first var, first cumsum, first sort, first argsort, first unique, first top_k, first scatter_add"
)
TARGETS: dict[str, list[tuple[str, Target]]] = {
    "Gpu": [
        *rows("add, saxpy", 28, PEERS, 1.02),
        *rows("add i32, add f64", 28, SAME_SPEED, 1.02),
        *rows("polynomial, chain", 28, PEERS, 1.02),
        *rows("sum, dot, squared distance", 28, PEERS, 1.02),
        *rows("add", 10, "raw", 1.25),
        *rows("chain", 10, "raw", 1.25),
        *rows("add, saxpy", 20, PEERS, 1.05),
        *rows("from_slice", 28, PEERS, 1 / 4),
        *rows("to_vec", 28, PEERS, 1 / 8),
        *rows("pinned upload, pinned download", 28, ("raw", *PEERS), 1 / 0.95),
        *rows("stream", 28, "transfers alone", 1.25),
        *rows("first result from disk", 10, "from source", 1 / 10),
        *rows("add u8, add i16, add i64, stencil", 28, SAME_SPEED, 1 / 0.9),
        *rows("add f16, add bf16, add complex f32, add complex f64", 28, SAME_SPEED, 1 / 0.9),
        *rows("min, max, argmax, norm", 28, PEERS, 1.1),
        *rows("Black-Scholes, Adam", 26, PEERS, 1.1),
        *rows("conjugate gradient", 14, PEERS, 1 / 3),
        *rows("conjugate gradient", 26, PEERS, 1 / 1.5),
        *rows("cumsum, uniform", 28, PEERS, 1.0),
        *rows("normal", 28, PEERS, 1.05),
        *(row for log_length in (12, 14, 28) for row in rows("sort, argsort", log_length, PEERS, 1.05)),
        *rows("filter, gather, bincount", 28, PEERS, 1.05),
        *rows("long loop", 10, "short", 1.1),
        *rows(f"{SQUARE}, transpose square, column sums by 4, row sums by 4", 28, PEERS, 1.1),
        *rows("row softmax by 4096", 28, PEERS, 1.15),
        *rows("seven points", 27, PEERS, 1.25),
        *rows("nearest centre", 26, PEERS, 1.25),
        *rows("convolve, convolve same", 26, PEERS, 1.1),
        *rows("N-body", 30, "raw", 1.25),
        *rows("N-body", 30, PEERS, 0),
        *rows("exp, ln, exp f64, ln f64", 28, PEERS, 1.05),
        *rows("sin, cos, tanh, erf, powf, sin f64, cos f64, tanh f64, erf f64, powf f64", 28, PEERS, 1.25),
        ("logistic map 10^8", (PEERS, 1.05)),
        *rows("Jacobi", 15, "raw", 1.6),
        *rows("recorded Jacobi", 15, "raw", 1.15),
        *rows("iterated Jacobi 32000x8000, cavity", 15, JAX, 0.75),
        *rows("ADI", 18, JAX, 0.25),
        *rows("Deriche 7680x4320", 25, JAX, 0.25),
        *rows("conjugate gradient to the end", 14, JAX, 1.0),
        *((f"linear recurrence{kind} 10^8", (("cumsum",), 2.0)) for kind in ("", " with factors")),
        *rows("top 10 of 16384x16384, channel sums of 256x64x128x128", 28, PEERS, 1.1),
        *rows("median of 65536x1024, argsort of 65536x1024", 26, PEERS, 1.1),
        *rows("correlate 5 of 8192x8192, correlate 15 of 8192x8192", 26, PEERS, 1.25),
        *rows("column nanmean of 16384x16384, row nanmean of 16384x16384", 28, PEERS, 1.1),
        *rows("inner sum of 16384x16384, weighted sum of 16384x16384", 28, PEERS, 1.1),
        *rows("batched einsum of 64x1024x1024, chain einsum of 8192x8192", 26, PEERS, 1.25),
        *rows("scatter_add of 524288x128, slices 5 of 8192x8192", 26, PEERS, 1.2),
        *((name, (PEERS, ratio)) for names, _, ratio in GROUPS.values() for name in names),
        *((f"for {name} 2^24", (("CuPy",), 1.3)) for name in PROGRAMS),
        *rows("standardise of 8192x8192", 26, PEERS, 1.2),
        *rows("layer norm of 65536x768", 25, PEERS, 1.2),
        *rows("attention of 96x1024x64, complex product of 2048x2048", 22, PEERS, 1.2),
        *rows("sparse product of 262144x64", 24, PEERS, 1.2),
        *products("f32", ["1x3001x1537x2049 nn"], 1.2),
        *rows("gradient Rosenbrock, gradient logistic", 24, PEERS, 1.15),
        *rows("gradient perceptron 4096x4096", 24, PEERS, 1.25),
        *rows("gradient perceptron 32x64, gradient Gaussian process", 24, PEERS, 1.5),
        *rows("gradient pendulums", 24, PEERS, 1.0),
        *rows("first solve", 20, "3000 ms", 1.0),
        *rows("Mandelbrot", 24, "raw", 1.1),
        *rows("Lorenz", 22, "raw", 1.1),
        *rows("plain Mandelbrot", 24, PEERS, 1.05),
        *rows("plain Lorenz", 22, PEERS, 1.05),
        *products("f32", [square(4096), square(8192), *(square(4096, how) for how in ("tn", "nt"))], 1.15),
        *products("f64", [square(4096), square(8192)], 1.3),
        *products("f32", [square(1024), square(1000), "16384x32x32x32 nn", "1x64x4194304x64 gn"], 1.5),
        *products("f32", ["1x16384x16384x1 nn", "1x16384x16384x1 tn"], 1.15),
        *rows("sparse seven points", 24, PEERS, 1.0),
        *rows("sparse power law", 24, PEERS, 1.25),
        *rows("fft f32 262144x256, fft f32 65536x1024, fft f32 16384x4096", 26, PEERS, 1.15),
        *rows("rfft f32 16384x4096", 26, PEERS, 1.15),
        *rows("fft f32 67108x1000", 25, PEERS, 1.5),
        *rows("fft f32 64x1048576, fft f32 1x67108864, fftn f32 8192x8192", 26, PEERS, 1.5),
        *rows("fftn f64 256x256x256", 24, PEERS, 1.5),
        *rows("fft f32 66510x1009", 25, PEERS, 2),
        *rows("power f32 65536x1024", 26, PEERS, 0.75),
        *rows("1 member chain, 1 member dot, 1 member solver", 26, "plain", 1.05),
        *rows("4 member chain, 4 member dot, 4 member solver", 26, "plain", 1.25),
        *((f"{name} 10^8", (PEERS, 1.05)) for name in OTHER_DATA.split(", ")),
        *(row for log_length in (22, 26) for row in rows(FIRST_CALLS, log_length, "1000 ms", 1.0)),
        *rows("first fft short, first fft long, first fft prime", 26, "1000 ms", 1.0),
    ],
    "Cpu": [
        *rows("add, saxpy, polynomial, chain, sum, dot, squared distance", 24, "raw", 1.15),
        *rows("cold path", 10, "evaluated", 1.5),
    ],
    "Host": [
        *rows("add, chain", 10, "ndarray", 0),
        *rows("add", 24, "ndarray", 1.0),
        *rows(SQUARE, 24, "ndarray", 1.0),
        *rows("chain", 24, "ndarray", 1 / 3),
        *rows("chain", 24, "rayon", 1.3),
        *rows("exp, ln, sin, tanh, exp f64, ln f64, sin f64, tanh f64", 13, "std", 0.5),
        ("logistic map 10^6", (("rayon",), 1.5)),
        *(row for kind in ("f32", "f64") for row in products(kind, [square(1024)], 1.25, ("ndarray",))),
        *rows("lane filter 10000x1000 along 0, lane filter 1000x10000 along 1", 23, "rayon", 2),
        *((name, (("faer",), 2.0)) for name in linear_algebra("cholesky lu", "1x1024x1024")),
        *rows("fft f32 4096x1024", 22, "rustfft", 2),
        *rows("process without a driver", 10, "50 ms", 1.0),
        *rows("long loop", 10, "short", 1.1),
    ],
}


@dataclass
class Results:
    """Lines of a row, who ran it, microseconds, and for the Rust side bytes and launches.

    Of a row that ran in several rounds, the median counts.
    """

    title: str = ""
    kind: str = ""
    times: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    rounds: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    traffic: dict[str, float] = field(default_factory=dict)
    launches: dict[str, str] = field(default_factory=dict)
    checksums: dict[str, list[float]] = field(default_factory=dict)

    def add(self, text: str) -> None:
        for row, who, *rest in (line.split("\t") for line in text.splitlines()):
            if row == "device":
                self.title, self.kind = who, rest[0]
            elif row == "peer":
                self.title += f"; {who}"
            elif row == "checksum":
                sums = [float(own) for own in rest]
                pairs = zip(self.checksums.setdefault(who, sums), sums, strict=True)
                if not all(math.isclose(first, own, rel_tol=1e-3) for first, own in pairs):
                    sys.exit(f"{who} has the checksums {self.checksums[who]}, but a peer has {sums}")
            else:
                self.rounds[row, who].append(float(rest[0]))
                self.times[row][who] = statistics.median(self.rounds[row, who])
                if who == "gpuvec":
                    self.traffic[row], self.launches[row] = float(rest[1]), rest[2]

    def time(self, row: str, who: str) -> float | None:
        if who.endswith(" ms"):
            return 1000 * float(who.split()[0])
        add = "add " + row.rpartition(" ")[2]
        if who == SAME_SPEED and add in self.times:
            return self.times[add]["gpuvec"] * self.traffic[row] / self.traffic[add]
        return self.times[row].get(who)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(header: list[str], lines: list[list[str]]) -> None:
    print()
    for cells in [header, ["---"] * len(header), *lines]:
        print("| " + " | ".join(cells) + " |")


def print_rows(results: Results, shown: list[str]) -> int:
    """Prints each row against its targets, or else its fastest peer. Returns the targets missed."""
    lines, missed = [], 0
    for row in shown:
        ours = results.times[row]["gpuvec"]
        speed = number(results.traffic[row] / ours / 1e3) if results.traffic[row] else ""
        targets = [target for name, target in TARGETS.get(results.kind, []) if name == row]
        for against, limit in targets or [(PEERS, 0.0)]:
            others = [(time, who) for who in against if (time := results.time(row, who))]
            cells = ["", "", ""]
            if others:
                time, who = min(others)
                is_missed = bool(limit) and ours / time > limit
                missed += is_missed
                verdict = (f"{limit:.3g}" + (" **missed**" if is_missed else "")) if limit else ""
                cells = [f"{who}: {number(time)}", f"{ours / time:.3f}", verdict]
            lines.append([row, number(ours), speed, results.launches[row], *cells])
    print_table(["Workload", "µs", "GB/s", "Launches", "Against (µs)", "Ratio", "Target"], lines)
    return missed


def print_groups(results: Results) -> int:
    """Prints the geometric mean of each group that was run whole. Returns the targets missed."""
    lines = []
    for title, (names, limit, _) in GROUPS.items():
        times = [results.times.get(name, {}) for name in names]
        if all(any(who in row for who in PEERS) for row in times):
            ratios = [row["gpuvec"] / min(row[who] for who in PEERS if who in row) for row in times]
            mean = statistics.geometric_mean(ratios)
            lines.append([title, f"{mean:.3f}", f"{limit:.3g}" + " **missed**" * (mean > limit)])
    if lines:
        print_table(["Group", "Geometric mean", "Target"], lines)
    return sum("missed" in line[-1] for line in lines)


def print_sweep(results: Results, lengths: dict[str, list[str]]) -> None:
    """Prints gpuvec's microseconds at each length, and in brackets the ratio to the fastest peer.

    Losses of over 5% are bold.
    """

    def cell(row: str) -> str:
        ours = results.times[row]["gpuvec"]
        peers = [time for who in PEERS if (time := results.time(row, who))]
        ratio = ours / min(peers) if peers else 0
        text = number(ours) + (f" ({ratio:.2f})" if peers else "")
        return f"**{text}**" if ratio > 1.05 else text

    header = ["Workload", *next(iter(lengths.values()))]
    print_table(header, [[name, *(cell(f"{name} {n}") for n in ns)] for name, ns in lengths.items()])


def report(results: Results) -> int:
    lengths = defaultdict(list)
    for name, _, length in (row.rpartition(" ") for row in results.times):
        lengths[name].append(length)
    swept = {name: found for name, found in lengths.items() if len(found) > 2}
    with_target = {row for row, _ in TARGETS.get(results.kind, [])}
    print(results.title)
    shown = [row for row in results.times if row in with_target or row.rpartition(" ")[0] not in swept]
    missed = print_rows(results, shown) + print_groups(results)
    if swept:
        print_sweep(results, swept)
    return missed


def output_of(command: list[str]) -> str:
    return subprocess.run(command, cwd=HERE.parent, stdout=subprocess.PIPE, text=True, check=True).stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Exits with 1 if a target is missed.")
    parser.add_argument("names", nargs="*", help="run only the rows that contain one of these")
    parser.add_argument("--sweep", action="store_true", help="time lengths from 2^10 to 2^30")
    parser.add_argument("--binary", type=Path, help="a prebuilt benchmark, for a machine without cargo")
    parser.add_argument("--save", type=Path, help="write the measurements to this file")
    parser.add_argument("--load", type=Path, help="report saved measurements, and run nothing")
    options = parser.parse_args()

    results = Results()
    if options.load:
        results.add(options.load.read_text(encoding="utf-8-sig"))
    else:
        cargo = ["cargo", "bench", "--bench", "workloads", "--features", "half,complex", "--"]
        command = [str(options.binary.resolve())] if options.binary else cargo
        ours = output_of(command + options.names + ["--sweep"] * options.sweep)
        results.add(ours)
        each_round = [row for (row, who), times in results.rounds.items() if who == "gpuvec" for _ in times]
        peers_rows = each_round if results.kind == "Gpu" else ["--host", *results.checksums]
        peers = output_of([sys.executable, str(HERE / "peers.py"), *peers_rows])
        results.add(peers)
        if options.save:
            options.save.write_text(ours + peers)
    return int(report(results) > 0)


if __name__ == "__main__":
    sys.exit(main())
