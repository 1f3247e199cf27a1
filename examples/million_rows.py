"""k-means on a million rows: send them once, queue the job, and fetch it later.

Run `julei login URL` first.
"""

import numpy as np

import julei

rng = np.random.default_rng(0)
sources = rng.normal(scale=4, size=(10, 16)).astype(np.float32)
rows = sources[rng.integers(10, size=1_000_000)] + rng.standard_normal((1_000_000, 16), np.float32)

# The array is streamed as it is. A second run of this script finds it on the server, and sends nothing.
job_id = julei.Client().submit(rows, "kmeans", k=10, n_init=3).id

# This could be another process, or another day. Reading a result waits for the job.
job = julei.Client().job(job_id)
print(f"{len(job.labels):,} rows in clusters of {job.result['sizes']}")
print(f"Computed on {job.info['device']} in {job.info['timings']['compute']:.2f} s")

nearest = job.predict(sources)
print(f"Each source is within {np.linalg.norm(job.centers[nearest] - sources, axis=1).max():.2f} of a centre")

job.plot("scatter", "million.png")
