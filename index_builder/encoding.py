"""From pictures to what a shard holds. The work is the same here and on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from outsole.engine.arrays import Array
from outsole.engine.contract import Encoding, Model
from outsole.engine.errors import InputError
from outsole.engine.scan import Codes
from outsole.engine.threads import parallel
from outsole.index_builder.catalogue import Record, by_reference
from outsole.index_builder.decoding import Upload, read_file
from outsole.index_builder.folders import Progress
from outsole.index_builder.images import read_reference
from outsole.index_builder.scale import Scale
from outsole.index_builder.shard import Contents


class Job(NamedTuple):
    record: Record
    source: Path | bytes | Array  #: a file, that file's bytes, or a stored picture
    scale: Scale | None = None  #: of a file

    def loaded(self) -> "Job":
        """The same job, for a machine that does not see the file."""
        return self._replace(source=read_file(self.source)) if isinstance(self.source, Path) else self


#: A picture at the working resolution with its encoding, or why there is none.
Outcome = tuple[Array, Encoding] | InputError
#: Yields each job's outcome, in order.
Encoder = Callable[[Model, Iterable[Job]], Iterator[Outcome]]


def _encode(model: Model, job: Job) -> Outcome:
    try:
        record, picture, scale = job.loaded()
        if isinstance(picture, bytes):
            if sha256(picture).hexdigest() != record.sha256:
                raise InputError(f"{record.source}: the file changed while it was being indexed. Add it again.")
            assert scale
            picture = read_reference(Upload(record.source, picture), scale, record.kind)
    except InputError as error:
        return error
    assert not isinstance(picture, Path)
    try:
        return picture, model.encode(picture)
    except InputError as error:
        return InputError(f"{record.source}: {error}")


def encode_here(model: Model, jobs: Iterable[Job]) -> Iterator[Outcome]:
    return parallel(lambda job: _encode(model, job), jobs)


def gather(
    model: Model,
    batches: list[list[Record]],
    outcomes: Iterator[Outcome],
    failures: dict[Record, str],
    progress: Progress | None,
) -> Iterator[Contents]:
    """Each batch's contents, from the outcomes of all their records, less the references that have `failures`."""
    done, total = 0, sum(map(len, batches))
    for batch in batches:
        records, pictures, encodings = list[Record](), list[Array](), list[Encoding]()
        for own in by_reference(batch).values():
            results = {record: next(outcomes) for record in own}
            good = [outcome for outcome in results.values() if not isinstance(outcome, InputError)]
            failures |= {record: str(error) for record, error in results.items() if isinstance(error, InputError)}
            if len(good) == len(own):
                seen, encoded = zip(*good, strict=True)
                records += own
                pictures += seen
                encodings += model.learn(seen, encoded) if len(own) > 1 else encoded
            done += len(own)
            if progress:
                progress(done, total)
        if records:
            codes = Codes.pack([encoding.codes for encoding in encodings])
            yield Contents(records, codes, [encoding.structure for encoding in encodings], pictures)
