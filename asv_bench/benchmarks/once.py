"""Run each benchmark once, in one process, so that none rots: `python -m benchmarks.once`."""

from itertools import product

from pooling._table import OPERATORS

from . import operators

if __name__ == "__main__":
    missing = OPERATORS.keys() - {workload.operator for workload, _ in operators.ROWS.values()}
    assert not missing, f"the catalogue lacks {missing}"
    count = 0
    for suite in (operators.Catalogue, operators.ArrayJobs, operators.Overhead, operators.Memory):
        for params in product(*getattr(suite, "params", ())):
            instance = suite()
            instance.setup(*params)
            for name in [name for name in dir(suite) if name.startswith(("time", "peakmem_", "track_"))]:
                getattr(instance, name)(*params)
                count += 1
    print(f"ran {count} benchmarks")
