"""Prints the tables of the docs."""

import argparse
from importlib import import_module
from pathlib import Path

USUAL = ("quality", "decision_trees", "simplify", "speed", "gp_speed", "timings")
ON_REQUEST = (
    "scale",
    "fresh",
    "device",
    "host_share",
    "refine",
    "public_laws",
    "real_ranges",
    "table_alone",
    "measured",
    "classic_laws",
    "unlisted_laws",
    "guarantees",
    "measurements",
    "noise",
    "certified_fits",
    "own_formulas",
    "load",
    "pauses",
    "pruning_in_runs",
    "deap_recipe",
    "clients",
    "reports",
    "operon_speed",
    "estimators",
    "gp_tables",
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {USUAL + ON_REQUEST}; by default {USUAL}")
    parser.add_argument("--plot", help="save a plot of the speed ratios as this file")
    parser.add_argument("--folder", type=Path, default=Path("build/fresh"), help="for fresh models")
    parser.add_argument("--tables", type=Path, help="a folder of tables for deap_recipe")
    parser.add_argument("--laws", type=Path, help="the folder of the public problems")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*USUAL, *ON_REQUEST}:
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")

    # Each part is imported only when asked for, as a GPU host has none of the peers.
    for part in arguments.parts or USUAL:
        print(f"\n## {part}\n", flush=True)
        module = import_module(f"benchmarks.{part}")
        if part == "fresh":
            print(f"The fresh models are in {module.evolved(arguments.folder)}.")
        elif part == "refine":
            module.report(import_module("benchmarks.fresh").evolved(arguments.folder))
        elif part in ("public_laws", "real_ranges", "measured", "certified_fits"):
            module.report(arguments.laws or parser.error(f"{part} needs --laws"))
        elif part == "deap_recipe":
            module.report(arguments.tables)
        elif part == "speed":
            module.report(arguments.plot)
        else:
            module.report()


if __name__ == "__main__":
    main()
