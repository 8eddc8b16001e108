"""Rounds, exchanges, aggregation and the UE's store, free of any transport."""

METHODS = {
    "frozen": "fedcsi.federation.methods.frozen:Frozen",
    "dt": "fedcsi.federation.methods.neural:DirectTransfer",
    "da-d": "fedcsi.federation.methods.neural:DistributionAdaptation",
    "da-f": "fedcsi.federation.methods.neural:FeatureAdaptation",
    "da-h": "fedcsi.federation.methods.neural:HybridAdaptation",
    "encoder-only": "fedcsi.federation.methods.neural:EncoderOnly",
    "joint": "fedcsi.federation.methods.multitask:Joint",
    "hard-sharing": "fedcsi.federation.methods.multitask:HardSharing",
    "atc-federated": "fedcsi.federation.methods.atc:Federated",
    "atc-reports": "fedcsi.federation.methods.atc:FromReports",
    "klt": "fedcsi.federation.methods.klt:KltFit",
}

#: Ways to run any method without federating it. Each wraps the method, and is built with the job.
CONTROLS = {
    "local": "fedcsi.federation.methods.controls:LocalOnly",
    "pooled": "fedcsi.federation.methods.controls:Pooled",
    "pooled-atc": "fedcsi.federation.methods.controls:PooledReports",
}

AGGREGATORS = {
    "fedavg": "fedcsi.federation.aggregation:FedAvg",
    "fedprox": "fedcsi.federation.aggregation:FedProx",
    "fedadam": "fedcsi.federation.aggregation:FedAdam",
    "trimmed-mean": "fedcsi.federation.aggregation:TrimmedMean",
    "median": "fedcsi.federation.aggregation:Median",
}
