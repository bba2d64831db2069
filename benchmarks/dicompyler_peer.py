"""Runs in dicompyler-core's own environment: FOLDER REPEAT ROI... Prints its times and its DVHs as JSON."""

import json
import sys
import time
from pathlib import Path

from dicompylercore import dvhcalc
from pydicom import dcmread


def dvhs(folder, names):
    structures, dose = dcmread(folder / "RS.dcm"), dcmread(folder / "RD.dcm")
    numbers = {roi.ROIName: roi.ROINumber for roi in structures.StructureSetROISequence}
    return {
        name: dvhcalc.get_dvh(structures, dose, numbers[name], use_structure_extents=True) for name in names
    }


if __name__ == "__main__":
    times = []
    for _ in range(1 + int(sys.argv[2])):
        start = time.perf_counter()
        found = dvhs(Path(sys.argv[1]), sys.argv[3:])
        times.append(time.perf_counter() - start)
    curves = {
        name: [dvh.bins[:-1].tolist(), dvh.relative_volume.counts.tolist()] for name, dvh in found.items()
    }
    print(json.dumps({"seconds": times[1:], "curves": curves}))
