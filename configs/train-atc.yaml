# The shipped `atc`: fedcsi train train-atc --out fedcsi/shipped/atc
trainer: atc
name: atc
description: "Recommended: the adaptive transform codec, pretrained on CDL and TR 38.901 scenarios"
sources: # sites take these in turn
  - { scenario: uma, drops: 4000 }
  - { scenario: umi, drops: 3000 }
  - { scenario: rma, drops: 1000 }
  - { scenario: inh, drops: 2000 }
  - scenario: cdl
    drops: 2000
    settings: { antennas: 128, random_mean_deg: 60 }
  - scenario: cdl # clusters so narrow that each is nearly one ray
    drops: 2000
    settings: { antennas: 64, azimuth_spread_deg: [0.2, 0.5, 1, 2, 4], zenith_spread_deg: 1 }
sites: 800
site_samples: 96
context_buffers: 380
filter_buffers: 80
table_reports: 6000
