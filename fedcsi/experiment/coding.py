"""Encode, decode and evaluate files, a batch at a time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from pydantic import BaseModel

from fedcsi import cores, progress
from fedcsi.codecs import reportfile
from fedcsi.codecs.codec import Codec, Reports, Shape
from fedcsi.codecs.model import Model, load_model
from fedcsi.codecs.scoring import batch_size, label_counts, pooled_f1, score
from fedcsi.config import MAX_BITS
from fedcsi.csi.eigen import Ports
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.csifile import peek, peek_ports, read_batches, read_csi, write_csi
from fedcsi.data.dataset import CsiSet
from fedcsi.data.outputs import check_output
from fedcsi.errors import InputError, unknown
from fedcsi.files import StrPath
from fedcsi.records import Scores
from fedcsi.text import shown


class Evaluation(BaseModel):
    """A model's quality on a file, through real bits. Undefined figures are None."""

    model: str
    data: str
    samples: int
    bits: int
    #: Whether values travel as float32, as in the papers.
    unquantised: bool
    #: How many different encoders the errors are averaged over.
    encoders: int
    #: Defined for channels alone.
    nmse_db: float | None
    #: The mean cosine similarity, over subcarriers or subbands.
    rho: float | None
    #: Defined for eigenvectors alone.
    sgcs: float | None = None
    #: From 0 to 1, where the file has labels and the model a classifier.
    of1: float | None = None
    cf1: float | None = None
    #: The eigenvectors' array, in words, and what the budget selected in the codec.
    layout: str | None = None
    setting: str | None = None


def encode(
    model: StrPath | Model,
    data: StrPath,
    *,
    out: StrPath,
    bits: int | None = None,
    ue: int = 0,
    effort: str | None = None,
) -> reportfile.Header:
    """Write a report of `bits` for each sample of the CSI file `data`, with the encoder of `ue`."""
    opened = load_model(model)
    count, shape, ports = _layout(data)
    opened = opened.for_data(ports)
    check_output(out, [data], csi=False)
    codec = opened.codec(ue)
    payload, level = _checked(codec, bits, shape, effort)

    def reports() -> Iterator[Reports]:
        for batch in read_batches(data, batch_size(shape)):
            yield codec.encode(unit_energy(batch.h), payload, level)
            advance(len(batch))

    header = reportfile.Header(
        fingerprint=opened.for_ue(ue).fingerprint, bits=payload, shape=shape, count=count
    )
    if ports:
        progress.say(f"{data}: eigenvectors of {ports}")
        header.format_version, header.ports = 2, (ports.polarisations, ports.n1, ports.n2)
    with _threads(opened), progress.bar("encoding", count) as advance:
        reportfile.write_reports(out, header, reports())
    return header


def decode(model: StrPath | Model, reports: StrPath, *, out: StrPath) -> int:
    """Write each report's estimate of h/‖h‖, or its eigenvectors; return how many there are."""
    opened = load_model(model)
    header = reportfile.read_header(Path(reports))
    check_output(out, [reports])
    ports = header.ports and Ports.of(header.shape[1], header.ports)
    with suppress(InputError):  # the fingerprints then differ, which says more
        opened = opened.for_data(ports)
    if header.fingerprint != opened.fingerprint:
        with suppress(InputError, StopIteration):  # a gNB need not have the UEs' files
            personal = map(opened.for_ue, range(opened.ues or 0))
            opened = next(own for own in personal if own.fingerprint == header.fingerprint)
    if header.fingerprint != opened.fingerprint:
        raise InputError(
            f"{reports} was made by another model: its fingerprint is {header.fingerprint!r:.13}…, "
            f"and that of {opened.name} is {opened.fingerprint!r:.13}…"
        )
    codec = opened.decoder()
    codec.check(header.bits, header.shape)

    def decoded() -> Iterator[CsiSet]:
        for batch in reportfile.read_reports(Path(reports), header, batch_size(header.shape)):
            yield CsiSet(codec.decode(batch, header.bits, header.shape), ports=ports)
            advance(len(batch))

    settings = {"decoded_by": opened.name, "fingerprint": opened.fingerprint, "bits": header.bits}
    with progress.bar("decoding", header.count) as advance:
        return write_csi(out, decoded(), settings)


def evaluate(
    model: StrPath | Model,
    data: StrPath,
    *,
    bits: int | None = None,
    ue: int | None = None,
    effort: str | None = None,
    decoder: StrPath | Model | None = None,
) -> Evaluation:
    """Encode and decode every sample of `data`. Without `ue`, average the error over all UEs.

    `decoder` is another model to read the reports with, whether or not they were made for it.
    """
    opened = load_model(model)
    count, shape, ports = _layout(data)
    opened = opened.for_data(ports)
    reader = None if decoder is None else load_model(decoder).for_data(ports).decoder()
    if reader is None:
        opened.check_decoder()
    # UEs that have no weights of their own all code alike, so one stands for them.
    ues = [ue] if ue is not None else range((opened.ues or 1) if opened.private(0) else 1)
    codec = opened.codec(ues[0])
    payload, level = _checked(codec, bits, shape, effort)
    if reader:
        reader.check(payload, shape)
    scores, counts = Scores(), []
    with _threads(opened), progress.bar("evaluating", count * len(ues)) as advance:
        for index in ues:
            codec = codec if index == ues[0] else opened.codec(index)
            for batch in read_batches(data, batch_size(shape)):
                scores = Scores.total([scores, score(codec, batch, payload, level, reader)])
                counts.append(label_counts(codec, batch))
                advance(len(batch))
    of1, cf1 = pooled_f1(counts)
    return Evaluation(
        model=opened.name,
        data=shown(str(data)),
        samples=count,
        bits=payload,
        unquantised=codec.is_unquantised(payload),
        encoders=len(ues),
        nmse_db=None if ports else scores.nmse_db,
        rho=scores.rho,
        sgcs=scores.sgcs if ports else None,
        of1=of1,
        cf1=cf1,
        layout=str(ports) if ports else None,
        setting=codec.describe(payload, shape),
    )


def pairs(model: StrPath | Model, data: StrPath, *, out: StrPath, ue: int = 0) -> int:
    """Write `data` with a network's codewords, for separate training; return how many there are."""
    from fedcsi.codecs.pairs import write_pairs  # torch is slow to import

    opened, samples = load_model(model), read_csi(data)
    if samples.ports:
        raise InputError(f"{data} holds eigenvectors, and separate training needs channels")
    check_output(out, [data], csi=False)
    write_pairs(Path(out), opened.for_data(None), ue, samples)
    return len(samples)


def _layout(data: StrPath) -> tuple[int, Shape, Ports | None]:
    count, rows, columns = peek(data)
    return count, (rows, columns), peek_ports(data)


def _threads(model: Model) -> AbstractContextManager[None]:
    """The eigenvector codecs multiply small matrices, on which further threads only spin."""
    return cores.single_threaded() if model.kind.eigenvectors_only else nullcontext()


def _checked(codec: Codec, bits: int | None, shape: Shape, effort: str | None) -> tuple[int, str]:
    payload = codec.default_bits if bits is None else bits
    if not 1 <= payload <= MAX_BITS:
        raise InputError(f"bits must be from 1 to {MAX_BITS:,} (got {payload})")
    if effort is not None and effort not in codec.efforts:
        raise unknown("effort", effort, codec.efforts)
    codec.check(payload, shape)
    return payload, effort or codec.efforts[0]
