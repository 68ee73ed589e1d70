"""Run each benchmark once, in one process, so that none rots: `python -m benchmarks.once`."""

from itertools import product

from . import operators

if __name__ == "__main__":
    count = 0
    for suite in (operators.Catalogue, operators.ArrayJobs, operators.Overhead, operators.Memory):
        for params in product(*getattr(suite, "params", ())):
            instance = suite()
            instance.setup(*params)
            for name in [name for name in dir(suite) if name.startswith(("time", "peakmem_", "track_"))]:
                getattr(instance, name)(*params)
                count += 1
    print(f"ran {count} benchmarks")
