"""One case in a warm process of its own: FOLDER REPEAT JOB. Prints each run's time as JSON."""

import json
import sys
from tempfile import TemporaryDirectory

import bridge
from benchmarks.common import seconds
from bridge.synthetic import CLINICAL, head_and_neck


def risks(folder):
    """From the files to every NTCP. Nothing of a case is kept from one call to the next."""
    return [bridge.evaluate(case, CLINICAL) for case in bridge.load(folder)]


def time_risks(folder):
    return seconds(lambda: risks(folder))


def time_reports(folder):
    from bridge.report.bundle import build_reports

    results = risks(folder)
    return seconds(lambda: [build_reports(result) for result in results])


if __name__ == "__main__":
    job = {"risks": time_risks, "reports": time_reports}[sys.argv[3]]
    with TemporaryDirectory() as other:
        head_and_neck(seed=1).write(other)
        job(other)
    print(json.dumps({"seconds": [job(sys.argv[1]) for _ in range(int(sys.argv[2]))]}))
