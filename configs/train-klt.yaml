# The shipped `klt`: fedcsi train train-klt --out fedcsi/shipped/klt
trainer: klt
name: klt
description: "Baseline: an entropy-coded separable KLT, fitted on CDL"
data:
  scenario: cdl
  settings:
    random_mean_deg: 60 # UEs all over a sector, so that no direction is favoured
samples: 5000
