"""The methods and shipped models that a report knows. A record gives only their names."""

#: The method that adapts nothing. Gains are over it.
FROZEN = "frozen"
#: The two sides of HybridCVLNet's comparison.
DIRECT_TRANSFER = frozenset({"dt"})
DOMAIN_ADAPTATION = frozenset({"da-d", "da-f", "da-h"})
#: The methods that end each round with a vote of their own, and those of them that adapt `atc`.
ATC_METHODS = frozenset({"atc-federated", "atc-reports"})
VOTING = ATC_METHODS | {"klt"}

#: The models, or their methods, that bits saved on channels are counted against.
BASELINES = frozenset({"topk", "klt"})
#: The reference on eigenvectors, and the models that are this codebook themselves.
ETYPE2 = "eType II"
ETYPE2_MODELS = frozenset({"etype2", "etype2-8"})

_KLT = "Baseline: an entropy-coded KLT, refitted when it adapts"
_NETWORKS = {
    "HybridCVLNet": (4, 8, 16, 32),
    **dict.fromkeys(("CLNet", "CRNet", "CsiNet", "CVLNet", "STNet"), (16,)),
}

#: What each name stands for, in a line that fits beside it in 80 columns.
MODELS = {
    "atc": "Adaptive transform codec, with a learned entropy model",
    "atc-eigen": "The adaptive transform codec for eigenvectors",
    "klt": _KLT,
    "topk": "Baseline: sends the largest delay-angle entries",
    "etype2": "The 3GPP Release 16 enhanced Type II codebook",
    "etype2-8": "The 3GPP eType II codebook, with parameter combination 8",
    **{
        f"{name.lower()}-{ratio}": f"{name}, a neural autoencoder at ratio 1/{ratio}"
        for name, ratios in _NETWORKS.items()
        for ratio in ratios
    },
    **{
        f"crnet-eigen-{ratio}": f"CRNet, a neural autoencoder for eigenvectors at ratio 1/{ratio}"
        for ratio in (32, 64)
    },
}
METHODS = {
    FROZEN: "The pretrained model, not adapted",
    "dt": "Direct transfer (DT): fine-tuning on the UEs' samples",
    "da-d": "Domain adaptation (DA): DT that keeps the CDL classifier",
    "da-f": "Domain adaptation (DA): DT with an adversarial loss",
    "da-h": "Hybrid DA: keeps the classifier, with an adversarial loss",
    "encoder-only": "Each UE trains its encoder against the frozen decoder",
    "joint": "The groups' encoders train with one decoder for all",
    "hard-sharing": "Each group has a stem of its own in one shared decoder",
    "atc-federated": "Adapts atc from statistics that the UEs send",
    "atc-reports": "Adapts atc at the gNB, from ordinary CSI reports alone",
    "klt": _KLT,
}
CONTROLS = {
    "local": "Not federated: each UE trains a decoder of its own",
    "pooled": "Not federated: the gNB gets the samples, and trains",
    "pooled-atc": "Not federated: the gNB trains on long atc reports",
}
