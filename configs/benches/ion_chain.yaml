# Four ions. Each has two DDS tones, a pump beam, a detection beam and a counter; another ion takes the same five lines.
qhil: 1
name: ion_chain
calibration: ion_chain/calibration.yaml

instruments:
  kasli: {type: artiq, device_db: ../../device_db/kasli.py}

channels:
  cool: {output: kasli.ttl4}

  ion0.blue: {output: kasli.urukul0_ch0, attenuation: 6 dB}
  ion0.red: {output: kasli.urukul0_ch1, attenuation: 6 dB}
  ion0.pump: {output: kasli.ttl8}
  ion0.detect: {output: kasli.ttl12}
  ion0.pmt: {input: kasli.ttl0_counter}

  ion1.blue: {output: kasli.urukul0_ch2, attenuation: 6 dB}
  ion1.red: {output: kasli.urukul0_ch3, attenuation: 6 dB}
  ion1.pump: {output: kasli.ttl9}
  ion1.detect: {output: kasli.ttl13}
  ion1.pmt: {input: kasli.ttl1_counter}

  ion2.blue: {output: kasli.urukul1_ch0, attenuation: 6 dB}
  ion2.red: {output: kasli.urukul1_ch1, attenuation: 6 dB}
  ion2.pump: {output: kasli.ttl10}
  ion2.detect: {output: kasli.ttl14}
  ion2.pmt: {input: kasli.ttl2_counter}

  ion3.blue: {output: kasli.urukul1_ch2, attenuation: 6 dB}
  ion3.red: {output: kasli.urukul1_ch3, attenuation: 6 dB}
  ion3.pump: {output: kasli.ttl11}
  ion3.detect: {output: kasli.ttl15}
  ion3.pmt: {input: kasli.ttl3_counter}

circuits:
  type: ions
  qubit_toml: ion_chain/qubit.toml
  gate_toml: ion_chain/gate.toml
  raman_reference: 844.472337 THz
  prepare:
    - pulse: {channel: cool, duration: 1 ms}
  qubits:
    - {tones: [ion0.blue, ion0.red], reset: ion0.reset, detect: ion0.detect, counter: ion0.pmt, threshold: ion0.threshold}
    - {tones: [ion1.blue, ion1.red], reset: ion1.reset, detect: ion1.detect, counter: ion1.pmt, threshold: ion1.threshold}
    - {tones: [ion2.blue, ion2.red], reset: ion2.reset, detect: ion2.detect, counter: ion2.pmt, threshold: ion2.threshold}
    - {tones: [ion3.blue, ion3.red], reset: ion3.reset, detect: ion3.detect, counter: ion3.pmt, threshold: ion3.threshold}

# What the simulated instruments are wired to. The compiler never reads this.
simulate:
  chain:
    model: ion_chain
    cool: cool
    bright: 60 kHz
    dark: 2 kHz
    t2: 50 ms
    fluorescence: {}  # The beams are switched by TTLs, so they have no frequency to get wrong.
    pumping: {time: 1 us}
    ions:
      - {tones: [ion0.blue, ion0.red], reset: ion0.pump, detect: ion0.detect, counter: ion0.pmt,
         frequency: 80 MHz, rabi_rate: 60.2483 kHz}
      - {tones: [ion1.blue, ion1.red], reset: ion1.pump, detect: ion1.detect, counter: ion1.pmt,
         frequency: 81 MHz, rabi_rate: 76.2517 kHz}
      - {tones: [ion2.blue, ion2.red], reset: ion2.pump, detect: ion2.detect, counter: ion2.pmt,
         frequency: 82 MHz, rabi_rate: 94.1380 kHz}
      - {tones: [ion3.blue, ion3.red], reset: ion3.pump, detect: ion3.detect, counter: ion3.pmt,
         frequency: 83 MHz, rabi_rate: 113.9069 kHz}
    ms_frequency: 90 MHz
    pairs:
      - {ions: [0, 1], detuning: 2.0 MHz, rate: 9.6397 kHz}
      - {ions: [0, 2], detuning: 2.1 MHz, rate: 10.8823 kHz}
      - {ions: [0, 3], detuning: 2.2 MHz, rate: 12.2003 kHz}
      - {ions: [1, 2], detuning: 2.3 MHz, rate: 13.5935 kHz}
      - {ions: [1, 3], detuning: 2.4 MHz, rate: 15.0621 kHz}
      - {ions: [2, 3], detuning: 2.5 MHz, rate: 16.6059 kHz}
