"""Runs the benchmarks, and prints each figure's median and range."""

import argparse
import gc
import statistics
from collections import defaultdict

import uvloop

from tests.benchmarks import awkward, documents, lieer, many, postgres, size, soak, speed
from tests.support import process

REPEATED = [
    speed.burst,
    speed.encrypted,
    speed.behind_a_burst,
    speed.pushes,
    speed.delay,
    speed.lone,
    many.tenfold,
    many.tenants,
    many.adding_tenants,
    size.purge,
    size.erasure,
]
REPEATED += [
    size.fleet,
    size.large_mail,
    size.all_staff,
    awkward.awkward,
    documents.documents,
    postgres.postgres,
    lieer.lieer,
]
LONG = [speed.project_limit, speed.idle, speed.after_idle, size.store, soak.soak]  # run once each
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in REPEATED + LONG}


def show(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--beside", metavar="GMAILD", help="another install's command, to measure in turn with this")
    arguments = parser.parse_args()
    programs = {"": list(process.COMMAND)} | ({"beside: ": [arguments.beside]} if arguments.beside else {})
    for unknown in set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {unknown}")
    gc.disable()  # a pause in this process would be counted against the program under test
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        figures = defaultdict(list)
        for _ in range(1 if BENCHMARKS[name] in LONG else arguments.runs):
            for prefix, process.COMMAND[:] in programs.items():
                for label, value in uvloop.run(BENCHMARKS[name]()).items():
                    figures[prefix + label].append(value)
                gc.collect()
        for label, values in figures.items():
            spread = f"({show(min(values))} to {show(max(values))})" if len(values) > 1 else ""
            print(f"  {label:<52}{show(statistics.median(values)):>10}  {spread}", flush=True)


main()
