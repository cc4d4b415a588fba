"""Embeds tokenised sentences with Ray Data. Each actor gets its own copy of one pickled session.

The Parquet rows have a column for each input of the model, such as MiniLM, padded to one length.
It joins the cluster that RAY_ADDRESS names, or else starts a local one that stays on loopback.
"""

import argparse
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon

Batch = dict[str, NDArray[Any]]


class Embedder:
    """Adds to each row the mean of its tokens' states, and the process that computed it."""

    def __init__(self, session: tenon.InferenceSession) -> None:
        self.session = session

    def __call__(self, batch: Batch) -> Batch:
        names = [value.name for value in self.session.get_inputs()]
        feed = {name: np.stack(list(batch[name])) for name in names}
        states = self.session.run(None, feed)[0]
        sums = (states * feed["attention_mask"][..., None]).sum(axis=1, dtype=np.float32)
        embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return {**batch, "embedding": embeddings, "worker": np.full(len(sums), os.getpid())}


def keep_ray_private(home: str) -> None:
    """Keeps a local cluster off the network. Its processes inherit this environment."""
    # Without this file, Ray asks the clouds' metadata services where it is, statistics or not.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),  # the workers still find packages in the real home
        HOME=home,
        RAY_TMPDIR=home,
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, it means loopback only
    )


@contextmanager
def connected_ray(local_cpus: int) -> Iterator[ModuleType]:
    """Gives the module `ray`, connected to a cluster."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    with tempfile.TemporaryDirectory() as home:
        options = {}
        if address == "local":
            keep_ray_private(home)
            # On a machine with TPUs, Ray would ask the metadata service about them.
            options = {"num_cpus": local_cpus, "include_dashboard": False, "resources": {"TPU": 0}}
        import ray  # only now, since it reads the environment as it is imported

        try:
            ray.init(address, **options)
            yield ray
        finally:
            ray.shutdown()  # before its folder goes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("source", help="a Parquet file or folder")
    parser.add_argument("destination", help="a folder for the results")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--provider", default="cpu")
    parser.add_argument("--batch-size", type=int, default=16)
    arguments = parser.parse_args()

    # From bytes, the model travels in the pickle, so the workers need no copy of the file.
    options = tenon.SessionOptions(intra_op_num_threads=1)
    session = tenon.InferenceSession(arguments.model.read_bytes(), options, [arguments.provider])
    with connected_ray(arguments.workers + 1) as ray:  # the spare CPU reads and writes
        rows = ray.data.read_parquet(arguments.source)
        rows.repartition(target_num_rows_per_block=arguments.batch_size).map_batches(
            Embedder,
            fn_constructor_args=(session,),
            batch_size=arguments.batch_size,
            compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        ).write_parquet(arguments.destination)


if __name__ == "__main__":
    main()
