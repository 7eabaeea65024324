# Takes two ions from their design values to a Bell state:
#   qhil tune configs/ion_pair/tune.yaml --allow-simulated
qhil: 1
bench: bench.yaml
targets:
  ions: [ion0, ion1]
  pairs: [{first: ion0, second: ion1}]
steps:
  - {run: ion/detection, retry: [{reach: 6, shots: 300}]}
  - {run: ion/carrier, retry: [{reach: 9, points: 121}]}
  - {run: ion/rabi, set: {longest: 20, points: 101}, retry: [{shots: 300}]}
  - {run: ion/carrier, name: fine_carrier, set: {slowing: 40}, retry: [{reach: 9, points: 121}]}
  - {run: ion/sidebands, retry: [{span: 400 kHz, points: 121}]}
  - {run: ion/sideband_rabi, retry: [{shots: 120}]}
  - {run: ion/cooling, retry: [{shots: 1000}]}
  - {run: ion/mode, retry: [{reach: 8, points: 65}]}
  - {run: ion/ms_parity, for: pairs}
