"""Closed-form starts, so that training begins near PCA and a new encoder near its decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fedcsi.models.base import Network, to_map, to_planes
from fedcsi.models.encoder import Encoder
from fedcsi.models.layers import Conv

#: Twice the inputs of the widest dense layer.
FIT_SAMPLES = 4096

_BATCH = 128
_NOISE = 0.1  # of the samples' amplitude; it shows a dense layer the directions that they lack
_RIDGES = (1e-3, 1e-2, 1e-1, 1)


@torch.no_grad()
def warm_start(networks: Sequence[Network], tasks: Sequence[Tensor], seed: int) -> None:
    """Fit networks that share a decoder to their tasks' unit-energy `[sample, delay, angle]`."""
    networks[0].start_decoder(torch.cat(list(tasks)))
    powers = []
    for network, h in zip(networks, tasks, strict=True):
        if isinstance(network.encoder, Encoder):
            match_decoder(network, h, seed)
        code = [network.eval().encode(batch).values for batch in h[:FIT_SAMPLES].split(_BATCH)]
        powers.append(torch.cat(code).square().mean(0))
    networks[0].quantiser.running_power.copy_(torch.stack(powers).mean(0))


@torch.no_grad()
def match_decoder(network: Network, h: Tensor, seed: int) -> None:
    """Fit a new encoder to the pseudo-inverse of the decoder's best linear approximation.

    That needs no other UE's encoder, and `h` need not be the channels that the decoder knows.
    """
    generator = torch.Generator().manual_seed(seed)
    spread = network.quantiser.running_power[-network.dense_values :].sqrt()
    probes = spread * torch.randn(len(spread) + 256, len(spread), generator=generator)
    decoded = [network.eval().decode(network.bare_codeword(p)) for p in probes.split(_BATCH)]
    linear = regress(probes, to_planes(to_map(torch.cat(decoded))).flatten(1))
    h = h[torch.arange(FIT_SAMPLES) % len(h)]
    h = h * torch.polar(torch.ones(1), 7 * torch.rand(FIT_SAMPLES, 1, 1, generator=generator))
    h = h + torch.randn(h.shape, dtype=h.dtype, generator=generator) * (_NOISE / h.shape[1])
    fit_encoder(network, h, to_planes(to_map(h)).flatten(1) @ torch.linalg.pinv(linear, rtol=1e-2))
    assert isinstance(network.encoder, Encoder)
    if network.encoder.explain:
        network.encoder.explain.weight.copy_(linear.T)


@torch.no_grad()
def fit_encoder(network: Network, h: Tensor, values: Tensor) -> None:
    """Solve for the encoder's last dense layer, so that `h` gives the `dense_values` in `values`.

    An encoder that does not end in a `torch.nn.Linear` keeps its random weights.
    """
    encoder, x = network.encoder, to_map(h)
    assert isinstance(encoder, Encoder)
    if start := getattr(encoder.body, "start", None):
        start(x)
    for batch in x[: 8 * _BATCH].tensor_split(min(32, max(1, len(x) // 2))):
        encoder.train().dense_values(batch)  # lets BatchNorm's running statistics settle
    layers = _last_layers(encoder.eval(), x[:2])
    inputs: list[list[Tensor]] = [[] for _ in layers]
    hooks = [
        layer.register_forward_pre_hook(lambda _, arguments, seen=seen: seen.append(arguments[0]))
        for layer, seen in zip(layers, inputs, strict=True)
    ]
    for batch in x.split(_BATCH):
        encoder.dense_values(batch)
    for hook in hooks:
        hook.remove()
    done = 0
    for layer, seen in zip(layers, inputs, strict=True):
        matrix = layer.weight.T if isinstance(layer, nn.Linear) else layer.weight
        features, wanted = torch.cat(seen), values[:, done : done + matrix.shape[1]]
        centre = features.mean(0) * (layer.bias is not None)
        matrix.copy_(regress(features - centre, wanted))
        if layer.bias is not None:
            layer.bias.copy_(wanted.mean(0) - centre @ matrix)
        done += matrix.shape[1]


def regress(inputs: Tensor, outputs: Tensor) -> Tensor:
    """Return the W that minimises ‖inputs·W − outputs‖², with a ridge that some rows pick.

    With about as many rows as columns, a fit without one follows the noise.
    """
    held = len(inputs) // 10
    (gram, moment), (held_gram, held_moment) = (
        ((x.T @ x).double(), (x.T @ y).double())
        for x, y in ((inputs[held:], outputs[held:]), (inputs[:held], outputs[:held]))
    )
    unit = torch.eye(len(gram)) * (gram.diagonal().mean() + 1e-12)

    def solve(matrix: Tensor, right: Tensor) -> Tensor:
        return torch.cholesky_solve(right, torch.linalg.cholesky(matrix)).float()

    def miss(ridge: float) -> float:
        return float((inputs[:held] @ solve(gram + ridge * unit, moment) - outputs[:held]).norm())

    return solve(gram + held_gram + min(_RIDGES, key=miss) * unit, moment + held_moment)


def _last_layers(encoder: Encoder, x: Tensor) -> list[nn.Linear | Conv]:
    """Return the dense layers whose outputs, side by side, are the encoder's values."""
    calls: list[tuple[nn.Linear | Conv, Tensor]] = []
    dense = [m for m in encoder.body.modules() if isinstance(m, nn.Linear | Conv)]
    hooks = [m.register_forward_hook(lambda m, _, out: calls.append((m, out))) for m in dense]
    values = encoder.dense_values(x)
    for hook in hooks:
        hook.remove()
    layers: list[nn.Linear | Conv] = []
    for layer, output in reversed(calls):
        if torch.equal(output, values[:, -output.shape[-1] :]):
            layers, values = [layer, *layers], values[:, : -output.shape[-1]]
    return [] if values.numel() else layers
