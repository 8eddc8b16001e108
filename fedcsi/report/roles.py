"""The methods and shipped models that have a role in a report. A record gives only their names."""

#: The method that adapts nothing. Gains are over it.
FROZEN = "frozen"
#: The two sides of HybridCVLNet's comparison.
DIRECT_TRANSFER = frozenset({"dt"})
DOMAIN_ADAPTATION = frozenset({"da-d", "da-f", "da-h"})

#: The models, or their methods, that bits saved on channels are counted against.
BASELINES = frozenset({"topk", "klt"})
#: The reference on eigenvectors, and the models that are this codebook themselves.
ETYPE2 = "eType II"
ETYPE2_MODELS = frozenset({"etype2", "etype2-8"})
