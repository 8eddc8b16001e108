# `fedcsi run`: a few UEs move from CDL into an indoor hall. Small enough for a laptop.
name: demo
model: hybridcvlnet-16
methods:
  - frozen
  - dt
  - da-d
  - da-f
  - da-h
  - {model: atc, method: frozen}
  - {model: atc}
  - {model: klt}
  - {model: topk}
seeds: [0, 1, 2]
data: cost2100-indoor
ues: 4
samples: 320
test_samples: 200
source_test_samples: 200
bits: 512
curve_bits: [256, 512, 1024, 2048]
local: {epochs: 1}
