"""Measures a batch against starting Blender for each file.

    python tests/bench/batch.py [FILES [WORKERS]]

The job is to add a sphere to each of 100 copies of the factory scene, and to save it, two files at a time. Both sides
use `bpy` as a module. The batch's time is the whole command's, from a cold daemon, with Dask and Blender starting. The
other side runs the bare operators, with no daemon. Then 1,000 and 10,000 missing files show what the list itself costs.
Exits 1 if the batch is less than three times as fast.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from farm.support import Farm

ONE_FILE = (
    "import sys, bpy; bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); "
    "bpy.ops.mesh.primitive_uv_sphere_add(); bpy.ops.wm.save_mainfile()"
)


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main(count=100, workers=2):
    with Farm() as farm, ThreadPoolExecutor(workers) as pool:
        ours, theirs = farm.scenes(*range(count)), farm.scenes(*range(count))
        warm = timed(lambda: farm.batch("create_sphere", "--save", "--workers", str(workers), *ours))
        cold = timed(lambda: list(pool.map(lambda file: farm.run(sys.executable, "-c", ONE_FILE, file), theirs)))
        assert farm.edits(*ours, *theirs) == [1] * 2 * count
        print(f"{count} files, {workers} at a time: {warm:.1f} s, against {cold:.1f} s: {cold / warm:.1f}x")
        for length in (10 * count, 100 * count):
            (farm.folder / "list.txt").write_text("".join(f"{number}.blend\n" for number in range(length)))
            seconds = timed(lambda: farm.batch("create_sphere", "--workers", "2", "--files-from", "list.txt", status=1))
            print(f"a list of {length}: {seconds:.1f} s, {1000 * seconds / length:.1f} ms a file")
    return cold / warm < 3


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
