"""Stored streams: every machine must read the same integers from them, and write them back alike.

After a deliberate change of the format or of the shipped model, store new ones with
`FEDCSI_STORE_STREAMS=1 pytest tests/atc/test_atc_streams.py`.
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest

from fedcsi.codecs.atc.decoder import Decoder
from fedcsi.codecs.atc.encoder import write_report
from fedcsi.codecs.atc.parameters import Parameters

STORE = Path(__file__).with_name("streams.json")
CASES = {
    f"{model}-{shape[0]}x{shape[1]}-{bits}": (model, shape, bits)
    for model, shape, bits in [
        ("hashed", (6, 10), 64),
        ("hashed", (6, 10), 301),
        ("hashed", (6, 10), 1500),
        ("hashed", (9, 4), 200),
        ("shipped", (32, 32), 64),
        ("shipped", (32, 32), 512),
        ("shipped", (32, 32), 2048),
        ("shipped", (13, 64), 777),
    ]
}


def describe(decoder, report, bits):
    header, frame, grid = decoder.parse(report, bits)
    estimate = decoder.reconstruct(header, frame, grid).ravel()
    probe = estimate @ np.exp(1j * np.arange(len(estimate)) ** 2)
    return {
        "report": report.tobytes().hex(),
        "header": list(header),
        "integers": hashlib.sha256(grid.astype("<i8").tobytes()).hexdigest(),
        "projection": [probe.real, probe.imag],
    }


@pytest.fixture(scope="module")
def stored(models, channels):
    if os.environ.get("FEDCSI_STORE_STREAMS"):
        cases = {}
        for case, (name, shape, bits) in CASES.items():
            report = models[name].codec().encode(channels(1, shape, 8, bits), bits)[0]
            cases[case] = describe(Decoder(Parameters(models[name].shared, shape)), report, bits)
        STORE.write_text(json.dumps(cases, indent=1) + "\n")
    return json.loads(STORE.read_text())


@pytest.mark.parametrize("case", CASES)
def test_a_stored_stream_is_read_and_written_bit_for_bit(models, stored, case):
    (name, shape, bits), expected = CASES[case], stored[case]
    model = Parameters(models[name].shared, shape)
    report = np.frombuffer(bytes.fromhex(expected["report"]), np.uint8)
    approximate = {"projection": pytest.approx(expected["projection"], abs=1e-3)}
    assert describe(Decoder(model), report, bits) == expected | approximate
    header, _, grid = Decoder(model).parse(report, bits)
    assert np.array_equal(write_report(model, header, grid, bits), report)
