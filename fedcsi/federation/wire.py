"""What passes between the server and a UE, as the bytes that are sent and counted.

No field here holds an encoder, optimiser state or a sample.
"""

import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

from fedcsi import arrays
from fedcsi.arrays import Arrays
from fedcsi.records import Scores

#: The version that comes with a request, for each UE: one 64-bit integer.
VERSION_BYTES = 8

_SAMPLES = struct.Struct("<I")
_SCORES = struct.Struct("<Idd")


class Header(BaseModel):
    """Which exchange a request belongs to."""

    job: str
    round: int
    #: Counts from 0 within the round.
    exchange: int
    #: The method's step. None only delivers the final model and asks for its scores.
    step: str | None


class Request(NamedTuple):
    """The same for every UE of an exchange."""

    #: A `Header`, as JSON.
    header: bytes
    #: In a round's first exchange, the shared arrays that differ from the pretrained ones.
    model: bytes
    #: The arrays of the method's step.
    payload: bytes


@dataclass(frozen=True)
class Answer:
    """One UE's reply."""

    #: From `pack_update`; empty if the request had no step.
    update: bytes = b""
    #: From `pack_scores`, in a round's first exchange.
    scores: bytes = b""
    #: Why there is no reply, if there is none.
    failure: str = ""


#: Takes a request and the version of each UE that it goes to, and returns those UEs' answers.
Transport = Callable[[Request, Mapping[int, int]], Mapping[int, Answer]]


def pack_update(samples: int, update: Arrays) -> bytes:
    """Serialise a UE's number of training samples and its arrays."""
    return _SAMPLES.pack(samples) + arrays.to_bytes(update)


def unpack_update(content: bytes) -> tuple[int, Arrays]:
    """Undo `pack_update`."""
    return _SAMPLES.unpack_from(content)[0], arrays.from_bytes(content[_SAMPLES.size :])


def pack_scores(scores: Scores) -> bytes:
    """Serialise validation sums."""
    return _SCORES.pack(scores.samples, scores.error, scores.cosine)


def unpack_scores(content: bytes) -> Scores:
    """Undo `pack_scores`; anything else, or sums that are not finite, count as no samples."""
    if len(content) != _SCORES.size:
        return Scores()
    samples, error, cosine = _SCORES.unpack(content)
    finite = math.isfinite(error + cosine)
    return Scores(samples=samples, error=error, cosine=cosine) if finite else Scores()
