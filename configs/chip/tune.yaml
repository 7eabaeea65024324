# From the design values in calibration.yaml to calibrated gates. It rewrites that file, so work on a copy.
qhil: 1
bench: bench.yaml
targets:
  qubits: [q0, q1, q2, q3, q4]
  lines: [feedline]
  pairs:
    - {name: cz01, low: q0, high: q1}
    - {name: cz12, low: q1, high: q2}
    - {name: cz23, low: q2, high: q3}
    - {name: cz34, low: q3, high: q4}
set: {relax: 400 us}
steps:
  # The readout line and its resonators
  - {run: transmon/time_of_flight, for: lines, retry: [{length: 2 us}]}
  - {run: transmon/resonator, retry: [{span: 32 MHz, points: 257}]}
  - {run: transmon/punch_out, retry: [{shots: 100}]}
  - {run: transmon/resonator_flux, retry: [{reach: 0.5, biases: 17}], required: false}  # the searches below can do without
  - {run: transmon/resonator, name: resonator_parked, set: {span: 6 MHz, points: 49}, retry: [{shots: 200}]}

  # The qubits and their sweet spots
  - {run: transmon/qubit_spectroscopy, retry: [{span: 200 MHz, points: 401}]}
  - {run: transmon/rabi, retry: [{highest: 1, shots: 600}]}
  - {run: transmon/flux_arc, retry: [{reach: 0.08, biases: 11, below: 140 MHz, above: 60 MHz, points: 151}]}
  - {run: transmon/readout_optimisation, retry: [{span: 6 MHz, points: 61, shots: 600}]}
  - {run: transmon/discrimination, retry: [{shots: 8000}]}

  # Gates on one qubit
  - {run: transmon/ramsey, retry: [{detuning: 5 MHz, longest: 2 us}]}
  - {run: transmon/drag, retry: [{span: 0.3, pairs: 3, shots: 600}]}
  - {run: transmon/error_amplification, retry: [{turns: 3, shots: 600}]}
  - {run: transmon/allxy, retry: [{shots: 3000}]}
  - {run: transmon/t1, retry: [{shots: 3000}]}
  - {run: transmon/echo, retry: [{shots: 5000}]}
  - {run: transmon/rb, retry: [{seeds: 20}]}

  # Gates on two
  - {run: transmon/chevron, for: pairs, retry: [{span: 0.4, levels: 161}]}
  - {run: transmon/chevron, for: pairs, name: chevron_fine, set: {span: 0.025, levels: 15, shots: 80}, retry: [{shots: 400}]}
  - {run: transmon/cz_phase, for: pairs, retry: [{shots: 1000}]}
  - {run: transmon/bell, for: pairs, retry: [{shots: 8000}]}
