"""Plots greedy against nucleus throughput from the output of `cria-bench --json`."""

import argparse
import json
import sys

from matplotlib import pyplot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="the file to write, such as plot.svg")
    picture = parser.parse_args().picture
    report = json.load(sys.stdin)
    results = report["results"]
    batches = [str(result["batch"]) for result in results]

    pyplot.rcParams.update({"svg.fonttype": "none", "text.parse_math": False})
    figure, (speed, ratio) = pyplot.subplots(1, 2, figsize=(8, 3), layout="constrained")
    figure.suptitle(f"{report['model']} on {report['device_name']}")
    for way, style in [("greedy", "o-"), ("nucleus", "s--")]:
        speed.plot(batches, [one[way]["tokens_per_second"] for one in results], style, label=way)
    speed.set(xlabel="batch", ylabel="tokens a second", ylim=0)
    speed.legend()

    ratio.axhline(1, color="lightgrey")
    ratio.vlines(batches, *([one[end] for one in results] for end in ["ratio_low", "ratio_high"]))
    ratio.plot(batches, [one["ratio"] for one in results], "o")
    ratio.set(xlabel="batch", ylabel="nucleus / greedy, 95% interval")
    figure.savefig(picture)


if __name__ == "__main__":
    main()
