# Design values. `qhil tune tune.yaml` replaces those that it measures.
ion0:
  doppler: {channel: [cool, repump], duration: 1.5 ms}
  pumping: {channel: pump, duration: 8 us}
  detection: {channel: [detect, repump], duration: 300 us}
  bright_state: 0
  threshold: 10
  frequency: 220 MHz
  amplitude: 0.8
  pi_time: 4 us
  mode:
    red: -1.5 MHz
    blue: 1.5 MHz
    lamb_dicke: 0.1
    pi_time: ion0.pi_time / ion0.mode.lamb_dicke
    doppler_nbar: 8
    nbar: 8
    heating: 100 Hz
