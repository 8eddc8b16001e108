"""The baselines of `commands.py`: each job as a one-off script would do it.

They check nothing, count no bits, keep no checkpoint and hold whole files in memory.
"""

import json
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import torch
from matplotlib.figure import Figure

from fedcsi import api
from fedcsi.models.base import Codeword, Network
from fedcsi.models.networks import load_network

NETWORK = "hybridcvlnet-16"
#: An entry takes a 16-bit place and two 8-bit parts, so these make 512 bits.
KEPT = 16


def read(path: str) -> np.ndarray:
    """Return a file's samples at unit energy."""
    with h5py.File(path) as file:
        h = file["h"][:]
    return h / np.linalg.norm(h, axis=(1, 2), keepdims=True)


def write(h: np.ndarray) -> None:
    with h5py.File("plain.h5", "w") as file:
        file["h"] = h.astype(np.complex64)


def profile(path: str) -> np.ndarray:
    return (np.abs(read(path)) ** 2).mean(axis=0)


def convert(path: str, taps: int) -> None:
    """Turn a MAT file of subcarriers by antennas by samples into angle and delay."""
    response = scipy.io.loadmat(path)["H"].transpose(2, 0, 1)
    write(np.fft.fft(np.fft.ifft(response, axis=1, norm="ortho")[:, :taps], norm="ortho"))


def largest(path: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and rounded values of each sample's largest entries."""
    flat = (h := read(path)).reshape(len(h), -1)
    places = np.argpartition(np.abs(flat), -KEPT)[:, -KEPT:]
    return places, np.round(127 * np.take_along_axis(flat, places, 1)) / 127


def scattered(places: np.ndarray, values: np.ndarray, shape: list[int]) -> np.ndarray:
    """Undo `largest`."""
    flat = np.zeros((len(places), shape[0] * shape[1]), np.complex64)
    np.put_along_axis(flat, places, values, 1)
    return flat.reshape(-1, *shape)


def network() -> Network:
    model = api.load_model(NETWORK)
    return load_network(model.settings, model.shared | model.private(0), "plain").eval()


@torch.no_grad()
def encoded(path: str) -> list[Codeword]:
    """Run the encoder in float32, with no quantiser."""
    return list(map(network().encode, torch.from_numpy(read(path)).split(200)))


@torch.no_grad()
def decoded(codes: list[Codeword]) -> np.ndarray:
    return torch.cat(list(map(network().decode, codes))).numpy()


def error(path: str, estimate: np.ndarray) -> float:
    return float(np.linalg.norm(read(path) - estimate))


def fine_tune(path: str, epochs: int, batch: int) -> None:
    """Train the network centrally, with no quantiser, augmentation or validation."""
    model, h = network().train(), torch.from_numpy(read(path))
    adam = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(epochs):
        for chosen in torch.randperm(len(h)).split(batch):
            adam.zero_grad()
            (model.decode(model.encode(h[chosen])) - h[chosen]).abs().square().sum().backward()
            adam.step()


def plot(folder: str) -> None:
    """Draw one figure from a run's record."""
    (trial,) = json.loads(Path(folder, "run.json").read_text())["trials"]
    figure = Figure()
    figure.subplots().hist([part["error"] for ue in trial["ues"] for part in ue["test"].values()])
    figure.savefig("plain.svg")
