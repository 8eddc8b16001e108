# The shipped hybridcvlnet-16, on the regularised CDL set alone:
#   fedcsi train train-hybridcvlnet-16 --out DIR
trainer: neural
network: {architecture: hybridcvlnet, ratio: 16}
data: cdl
samples: 112000
epochs: 14
batch: 64
lr: 3e-3
seed: 0
