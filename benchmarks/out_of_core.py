"""python -m benchmarks.out_of_core: fit Parquet files far larger than the workers' memory."""

import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

from benchmarks.shared import friedman, memory, report
from emlr_kit import EMLRRegressor

PARTS, PART_ROWS, WORKER_BYTES = 400, 200_000, 800e6

if __name__ == "__main__":
    new, actual = friedman(200_000, 10, seed=PARTS)
    with tempfile.TemporaryDirectory() as folder:
        for part in range(PARTS):
            X, y = friedman(PART_ROWS, 10, seed=part)
            X.join(y).to_parquet(
                Path(folder, f"{part:04}.parquet"), use_dictionary=False, compression=None
            )
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with (
            LocalCluster(n_workers=2, memory_limit=WORKER_BYTES, **options) as cluster,
            Client(cluster) as client,
        ):
            table, workers = dd.read_parquet(folder), set(client.nthreads())
            start = time.perf_counter()
            table.map_partitions(lambda part: part.to_numpy().sum()).compute()
            reading = time.perf_counter() - start
            model = EMLRRegressor().fit(table.drop(columns="y"), table.y)
            fitting = time.perf_counter() - start - reading
            peak = max(client.run(memory, "VmHWM").values())
            restarted = len(workers - set(client.nthreads()))
    print(
        f"{model.model_.n_rows.sum():,.0f} rows, "
        f"{size / (2 * WORKER_BYTES):.1f} times both workers' memory"
    )
    print(f"The fit took {fitting:.0f} s, {fitting / reading:.1f} times one reading of the files.")
    error = np.sqrt(np.mean((model.predict(new) - actual) ** 2))
    report(
        [
            ("workers restarted", restarted, 0),
            ("a worker's peak memory / its limit", peak / WORKER_BYTES, 1),
            ("RMSE on new rows / the noise's SD", error, 1.02),
        ]
    )
