"""Generators, CSI files, shards and streams."""

SCENARIOS = {
    "cdl": "fedcsi.data.cdl:Cdl",
    "cost2100-indoor": "fedcsi.data.cost2100:Indoor",
    "cost2100-outdoor": "fedcsi.data.cost2100:Outdoor",
    "cost2100-outdoor-los": "fedcsi.data.cost2100:OutdoorLos",
    "uma": "fedcsi.data.systemlevel:Uma",
    "umi": "fedcsi.data.systemlevel:Umi",
    "rma": "fedcsi.data.systemlevel:Rma",
    "inh": "fedcsi.data.systemlevel:Inh",
    "uma-eigen": "fedcsi.data.eigenvectors:UmaEigen",
    "umi-eigen": "fedcsi.data.eigenvectors:UmiEigen",
    "rma-eigen": "fedcsi.data.eigenvectors:RmaEigen",
    "inh-eigen": "fedcsi.data.eigenvectors:InhEigen",
}

#: A shard rule takes a set, its indices in random order, the number of UEs and a generator. It
#: returns each UE's indices.
RULES = {
    "iid": "fedcsi.data.shards:iid",
    "environment": "fedcsi.data.shards:environment",
    "position": "fedcsi.data.shards:position",
    "uneven": "fedcsi.data.shards:uneven",
}
