"""Write a generated gallery, with scene prints and their labels."""

from pathlib import Path

import numpy as np
from PIL import Image

from outsole.engine.errors import InputError
from outsole.engine.synth import cases
from outsole.engine.threads import parallel
from outsole.index_builder.folders import Progress, StrPath, new_folder


def synthesise(
    folder: StrPath, references: int, probes: int = 0, *, seed: int = 0, progress: Progress | None = None
) -> None:
    """Fill a new folder with `references/`, `probes/` and `labels.csv`, at 20 px/cm."""
    if references < 1 or probes < 0 or seed < 0:
        raise InputError("Give at least one reference, and no negative number of probes or seed.")
    root = Path(folder)
    treads = np.resize(np.random.default_rng(seed).permutation(references), probes).tolist()

    def write(job: int) -> None:
        if job < references:
            Image.fromarray(cases.reference(seed, job)).save(root / f"references/{job + 1:05d}.png", compress_level=1)
        else:
            number = job - references
            picture = Image.fromarray(cases.probe(seed, number, treads[number]))
            picture.save(root / f"probes/{number + 1:05d}.jpg", quality=92)

    with new_folder(root, ("references", "probes")):
        (root / "probes").mkdir()
        for done, _ in enumerate(parallel(write, range(references + probes)), 1):
            if progress:
                progress(done, references + probes)
        rows = (f"probes/{number:05d}.jpg,{tread + 1:05d}\n" for number, tread in enumerate(treads, 1))
        (root / "labels.csv").write_text("probe,reference\n" + "".join(rows), "utf-8")
