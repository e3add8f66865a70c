#!/usr/bin/env python3
"""Turns the files that convolutions.py --json wrote into a chart, and prints them as a Markdown table."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib import pyplot, ticker


def total(run: dict[str, Any], column: str) -> float:
    return float(sum(row["count"] * row[column] for row in run["rows"]))


def title(run: dict[str, Any]) -> str:
    return f"{'CPU' if 'oneDNN' in run['devices'] else 'GPU'}: {run['title']}"


def layer_ratios(run: dict[str, Any]) -> list[float]:
    return [row["peer_ms"] / row["ours_ms"] for row in run["rows"]]


def print_table(runs: list[dict[str, Any]]) -> None:
    print("| Work | Geometric mean | Ours, ms | Peer, ms | Speed of all | Worst layer |\n|---|--:|--:|--:|--:|---|")
    for run in runs:
        ours, peer, ratios = total(run, "ours_ms"), total(run, "peer_ms"), layer_ratios(run)
        ratio, worst = min(zip(ratios, run["rows"], strict=True), key=lambda pair: pair[0])
        figures = f"**{geometric_mean(ratios):.2f}** | {ours:.2f} | {peer:.2f} | {peer / ours:.2f}"
        print(f"| {title(run)} | {figures} | {ratio:.2f}: {worst['layer']} {worst['direction']} |")


def draw(runs: list[dict[str, Any]], path: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "stable"})
    figure, axes = pyplot.subplots(figsize=(9, 1.2 + 0.4 * len(runs)), layout="constrained")
    for line, run in enumerate(runs):
        ratios = layer_ratios(run)
        speed = geometric_mean(ratios)
        axes.plot(ratios, [line] * len(ratios), "|", color="gray", label=None if line else "one layer and direction")
        axes.plot(speed, line, "o", color="tab:blue", label=None if line else "their geometric mean")
        axes.annotate(f"{speed:.2f}", (speed, line), xytext=(0, 6), textcoords="offset points", ha="center")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axes.set_xlabel("the peer's time over ours: above 1, we are faster")
    axes.set_yticks(range(len(runs)), [title(run) for run in runs])
    axes.set_ylim(len(runs) - 0.5, -0.8)
    axes.legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, help="the picture to write, such as docs/performance.svg")
    parser.add_argument("runs", type=Path, nargs="+")
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in options.runs]
    print_table(runs)
    draw(runs, options.chart)


if __name__ == "__main__":
    main()
