# Design values. `qhil tune tune.yaml` replaces those that it measures.
ion0:
  doppler: {channel: cool, duration: 1.5 ms}
  pumping: {channel: ion0.pump, duration: 8 us}
  detection: {channel: ion0.detect, duration: 300 us}
  bright_state: 1
  threshold: 10
  frequency: 220 MHz
  amplitude: 0.8
  pi_time: 4 us
  mode:
    frequency: 1.5 MHz
    red: -1.5 MHz
    blue: 1.5 MHz
    lamb_dicke: 0.07
    pi_time: ion0.pi_time / ion0.mode.lamb_dicke
    doppler_nbar: 8
    nbar: 8
ion1:
  doppler: {channel: cool, duration: 1.5 ms}
  pumping: {channel: ion1.pump, duration: 8 us}
  detection: {channel: ion1.detect, duration: 300 us}
  bright_state: 1
  threshold: 10
  frequency: 220 MHz
  amplitude: 0.8
  pi_time: 4 us
  mode:
    frequency: 1.5 MHz
    red: -1.5 MHz
    blue: 1.5 MHz
    lamb_dicke: 0.07
    pi_time: ion1.pi_time / ion1.mode.lamb_dicke
    doppler_nbar: 8
    nbar: 8
ion0_ion1:
  gate_time: 120 us
  bell_fidelity: 0
