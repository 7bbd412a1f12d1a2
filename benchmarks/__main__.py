"""Run corate and its peers in turn, and write the results into the benchmarks and diagnostics pages."""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict

from benchmarks import report
from benchmarks.jobs import JOBS, Job
from benchmarks.prepare import Skipped
from benchmarks.runner import Runner


def _parse() -> argparse.Namespace:
    jobs = "\n".join(f"  {name:14}{' '.join(job.data)}" for name, job in JOBS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"jobs and their data:\n{jobs}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("jobs", nargs="*", metavar="JOB[:DATA]", help="such as cosine or cosine:10m (default: all)")
    parser.add_argument("--repeats", type=int, choices=range(1, 100), metavar="N", help="runs of each timing")
    parser.add_argument("--threads", type=int, choices=range(1, cores + 1), metavar="N", default=cores)
    parser.add_argument("--no-save", action="store_true", help="only print the results")
    parser.add_argument("--ours", action="store_true", help="take the peers' accuracy from their last run")
    parser.add_argument("--sasrec-seconds", type=float, metavar="S", default=900, help="its training time (900)")
    given = parser.parse_args()
    if unknown := [name for name in given.jobs if name.partition(":")[0] not in JOBS]:
        parser.error(f"no job is called {unknown[0]}; --help lists them")
    return given


def _tables(job: Job, run: Runner, data: str) -> dict[str, list[report.Row]]:
    tables = defaultdict(list)
    for name, row in job.rows(run, data):
        tables[name].append(row)
    return tables


def main() -> int:
    """Return 1 if a side broke or a check failed. A missed target is a result, not an error."""
    given, failed = _parse(), []
    run = Runner(given.threads, given.repeats, given.ours, not given.no_save, given.sasrec_seconds)
    declared = [f"{name}:{data}" for name, job in JOBS.items() for data in job.data]
    wanted = [[name] if ":" in name else [f"{name}:{data}" for data in JOBS[name].data] for name in given.jobs or JOBS]
    for key in (key for keys in wanted for key in keys):
        (name, data), start = key.split(":", 1), time.perf_counter()
        try:
            tables = _tables(JOBS[name], run, data)
        except Skipped as reason:
            print(f"{key} skipped: {reason}.\n", flush=True)
            continue
        except subprocess.CalledProcessError as error:
            print(f"{key} broke: {error}\n{(error.stderr or '')[-3000:]}\n", flush=True)
            failed.append(key)
            continue
        text = "\n\n".join(map(report.table, tables.values()))
        print(f"{key}, {time.perf_counter() - start:.0f} s\n{text}\n", flush=True)
        if report.FAILED in text:
            failed.append(key)
        if key in declared and tables and not given.no_save:
            report.save(key, tables, report.setup(given.threads, run.environments), declared)
    if failed:
        print(f"Failed: {' '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
