import math

import numpy as np
import pytest
import torch

from fedcsi import api
from fedcsi.adapt import adamatch
from fedcsi.adapt.adam import Adam
from fedcsi.adapt.learner import Learner
from fedcsi.adapt.objective import Objective, lsgan_losses
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.models.discriminator import Discriminator
from fedcsi.models.layers import randomise
from fedcsi.models.networks import build_network, get_weights, set_weights
from fedcsi.models.settings import NetworkSettings


@pytest.fixture(scope="module")
def target():
    return CsiSet(unit_energy(api.generate("cost2100-indoor", 12, seed=1).h))


@pytest.fixture
def build(network_model):
    def network():
        built = build_network(NetworkSettings(**network_model.settings))
        set_weights(built, network_model.shared | network_model.private(0))
        return built

    return network


def test_the_label_loss_is_one_cross_entropy_for_each_group():
    labels = torch.tensor([[0, 0, 0, 1, 0, 1, 0]])
    assert adamatch.label_loss(torch.zeros(1, 7), labels) == pytest.approx(math.log(5 * 2))


def test_alignment_is_eq_23():
    source, target = torch.tensor([[0.5, 0.5]]), torch.tensor([[0.9, 0.1], [0.7, 0.3]])
    expected = torch.tensor([[9 / 13, 4 / 13], [7 / 19, 12 / 19]])
    torch.testing.assert_close(adamatch.align(source, target), expected)


def test_the_threshold_is_relative_to_the_source_and_separate_for_each_group():
    certain = torch.cat([30 * torch.eye(5).repeat(2, 1), 30 * torch.eye(2).repeat(5, 1)], 1)
    target = (certain * torch.tensor([1.0] * 5 + [0.0] * 2)).requires_grad_()
    labels = adamatch.pseudo_labels(certain, target, confidence=0.9)
    torch.testing.assert_close(labels, target.detach() / 30)
    assert not labels.requires_grad
    unsure_source = adamatch.pseudo_labels(0 * certain, target, confidence=0.9)
    torch.testing.assert_close(unsure_source[:, 5:], torch.full((10, 2), 0.5))


def test_running_statistics_follow_the_joint_pass_alone(build, target):
    cdl = api.generate("cdl", 10, seed=2)
    source, h = torch.from_numpy(unit_energy(cdl.h)), torch.from_numpy(target.h)
    adapted, joint = build().train(), build().train()
    labels, generator = torch.from_numpy(cdl.labels), torch.Generator().manual_seed(0)
    _, (logits, _) = adamatch.distribution_loss(adapted, h, source, labels, 0.9, 0.5, generator)
    torch.testing.assert_close(logits, joint.classify(torch.cat([source, h]))[0][10:])
    np.testing.assert_equal(get_weights(adapted), get_weights(joint))


def test_lsgan_sends_true_to_one_and_decoded_to_zero():
    critic, generator = lsgan_losses(torch.tensor([0.8]), torch.tensor([0.3]))
    assert (critic, generator) == pytest.approx((0.2**2 + 0.3**2, 0.7**2))


@pytest.mark.parametrize("size", [0.1, 10.0])
def test_adam_clips_and_steps_as_torch_does_and_survives_a_round_trip(size):
    names = "slow", "plain", "unclipped", "idle"
    ours, theirs = (
        {name: torch.nn.Parameter(torch.tensor([1.0, -2.0 - k])) for k, name in enumerate(names)}
        for _ in range(2)
    )
    groups = [{"params": [p], "lr": 0.01 if n == "slow" else 0.1} for n, p in theirs.items()]
    reference, state = torch.optim.Adam(groups, betas=(0.5, 0.99)), {}
    for step in range(4):
        optimiser = Adam(ours, 0.5, {"slow": 0.1}, clipped={"slow", "plain", "idle"})
        optimiser.set_state(state)
        for name, p in (*ours.items(), *theirs.items()):
            p.grad = None if name == "idle" and step < 2 else size ** (step - 1) * p.detach()
        torch.nn.utils.clip_grad_norm_([p for n, p in theirs.items() if n != "unclipped"], 1.0)
        optimiser.step(0.1)
        reference.step()
        state = optimiser.get_state()
    torch.testing.assert_close(ours, theirs)


def one_step(network, target, critic=None, progress=0, **terms):
    """Return the gradients of a single step, by parameter name."""
    terms = {"bits": (512,), "augment_from": 0.5, "augment_sigma": 0.1} | terms
    learner = Learner([network], Objective(**terms), 1e-3, discriminator=critic)
    learner.epoch([target], len(target), progress, 2, np.random.default_rng(0))
    return {name: parameter.grad for name, parameter in learner.parameters.items()}


def differ(first, second, prefix):
    return any(not torch.equal(first[n], second[n]) for n in first if n.startswith(prefix))


def test_each_player_learns_from_its_own_loss_alone(build, target):
    def step(weight):
        critic = Discriminator()
        randomise(critic, torch.Generator().manual_seed(0))
        return one_step(build(), target, critic, adversarial_weight=weight)

    plain, silent, loud = one_step(build(), target), step(0.0), step(0.5)
    for name, gradient in plain.items():
        torch.testing.assert_close(silent[name], gradient)
    assert differ(silent, loud, "decoder.") and differ(silent, loud, "encoder.")
    assert not differ(silent, loud, "discriminator.")
    assert silent["discriminator.score.2.weight"].any()


def test_augmentation_starts_at_its_share_of_the_schedule(build, target):
    def differs_from_never(epoch):
        never = one_step(build(), target, progress=epoch, augment_from=1.0)
        return differ(one_step(build(), target, progress=epoch), never, "decoder.")

    assert not differs_from_never(0)
    assert differs_from_never(1)


def test_the_proximal_term_keeps_shared_weights_near_the_servers(build, target, network_model):
    def distance(proximal):
        learner = Learner([build()], Objective((512,), 1.0, 0.0, proximal=proximal), 1e-3)
        learner.epoch([target], 2, 1, 4, np.random.default_rng(0))
        name = "decoder.sh_dense.weight"
        return np.linalg.norm(learner.get_weights()[name] - network_model.shared[name])

    assert distance(100.0) < distance(0.0) / 2
