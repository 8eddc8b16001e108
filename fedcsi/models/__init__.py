"""Networks, complex layers and quantisers."""

from typing import Any

from fedcsi import registry
from fedcsi.errors import InputError

#: Decoders, each with the codeword that it reads. Each has an encoder of the same name.
ARCHITECTURES = {
    "hybridcvlnet": "fedcsi.models.hybridcvlnet:HybridCvlNet",
    "csinet": "fedcsi.models.zoo.csinet:CsiNet",
    "crnet": "fedcsi.models.zoo.crnet:CrNet",
    "clnet": "fedcsi.models.zoo.clnet:ClNet",
    "stnet": "fedcsi.models.zoo.stnet:StNet",
    "cvlnet": "fedcsi.models.zoo.cvlnet:CvlNet",
}

#: Modules, built from a number of values, that map `[batch, 2, angle, delay]` to `[batch, value]`.
ENCODERS: dict[str, Any] = {
    "hybridcvlnet": "fedcsi.models.hybridcvlnet:Body",
    "csinet": "fedcsi.models.zoo.csinet:Encoder",
    "crnet": "fedcsi.models.zoo.crnet:Encoder",
    "clnet": "fedcsi.models.zoo.clnet:Encoder",
    "stnet": "fedcsi.models.zoo.stnet:Encoder",
    "cvlnet": "fedcsi.models.zoo.cvlnet:Encoder",
}


def check_encoder(name: str) -> None:
    """Raise `InputError` unless an encoder is registered as `name`."""
    try:
        registry.check(ENCODERS, "encoder", name)
    except InputError as error:
        raise InputError(f"{error} (name the file of your own in {registry.PLUGINS})") from None
