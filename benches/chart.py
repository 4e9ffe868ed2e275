"""Draws the README's chart from measurements that compare.py saved.

Usage: python3 benches/chart.py MEASUREMENTS.tsv CHART.svg   (needs matplotlib)
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from compare import PEERS, Results, number

WORKLOADS = {
    "add": "a + b",
    "chain": "(a*b + c)*(a - d) + 2.5*b",
    "squared distance": "sum((a - b)²)",
    "cumsum": "cumsum",
    "argsort": "argsort",
    "filter": "filter",
}
COLOURS = dict(zip(("gpuvec", *PEERS[:3]), ("#d9480f", "#495057", "#868e96", "#adb5bd"), strict=True))


def main(measurements: str, chart: str) -> None:
    results = Results()
    results.add(Path(measurements).read_text(encoding="utf-8-sig"))
    # Text stays text, and the same measurements give the same file.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = plt.subplots(2, 3, figsize=(9, 3.2), layout="constrained")
    device = results.title.partition(" (")[0]
    figure.suptitle(f"Milliseconds for 2²⁸ f32 elements on {device}; shorter is faster")
    for panel, (name, title) in zip(panels.flat, WORKLOADS.items(), strict=True):
        times = {who: time / 1e3 for who in COLOURS if (time := results.time(f"{name} 2^28", who))}
        bars = panel.barh(list(times), list(times.values()), color=[COLOURS[who] for who in times])
        panel.bar_label(bars, [number(time) for time in times.values()], padding=3)
        panel.set(xlim=(0, 1.25 * max(times.values())), ylim=(len(COLOURS) - 0.5, -0.5))
        panel.set(title=title, xticks=[])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
