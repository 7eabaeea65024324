# Loads an ion if the trap is empty, and stops the run if the cooling laser is out of lock.
qhil: 1
bench: ../benches/ion_loading.yaml
include: [loading_blocks.yaml]
shots: 5
keep: shots
sequence:
  - read: {channel: lock, as: locked}
  - wait: 10 us
  - call: load
derive:
  loaded: seen >= ion.threshold
abort_if: locked < 1
expect:
  loaded: {min: 1}
