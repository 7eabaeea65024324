# Two ions with their own beams, on their two axial modes. Each has a second tone for the MS gate.
qhil: 1
name: ion_pair
calibration: calibration.yaml

instruments:
  kasli: {type: artiq, device_db: ../../device_db/kasli.py}

channels:
  cool: {output: kasli.urukul1_ch0, frequency: 190 MHz, attenuation: 12 dB, idle: enabled}
  ion0.drive: {output: kasli.urukul0_ch0, attenuation: 6 dB}
  ion0.second_drive: {output: kasli.urukul0_ch1, attenuation: 6 dB}
  ion0.detect: {output: kasli.urukul1_ch1, frequency: 197 MHz, attenuation: 12 dB}
  ion0.pump: {output: kasli.ttl4}
  ion0.counter: {input: kasli.ttl0_counter, max_rate: 500 kHz}
  ion1.drive: {output: kasli.urukul0_ch2, attenuation: 6 dB}
  ion1.second_drive: {output: kasli.urukul0_ch3, attenuation: 6 dB}
  ion1.detect: {output: kasli.urukul1_ch2, frequency: 197 MHz, attenuation: 12 dB}
  ion1.pump: {output: kasli.ttl5}
  ion1.counter: {input: kasli.ttl1_counter, max_rate: 500 kHz}

simulate:
  pair:
    model: ion_chain
    cool: cool
    ions:
      - tones: [ion0.drive, ion0.second_drive]
        reset: ion0.pump
        detect: ion0.detect
        counter: ion0.counter
        frequency: 220.041 MHz
        rabi_rate: 170 kHz
      - tones: [ion1.drive, ion1.second_drive]
        reset: ion1.pump
        detect: ion1.detect
        counter: ion1.counter
        frequency: 219.972 MHz
        rabi_rate: 145 kHz
    t2: 20 ms
    bright: 90 kHz
    dark: 3 kHz
    fluorescence: {frequency: 200 MHz, linewidth: 21 MHz, saturation: 1, to_dark: 5 Hz, to_bright: 2 Hz}
    pumping: {time: 1 us, error: 0.001}
    modes:
      - {frequency: 1.528 MHz, lamb_dicke: 0.072, nbar: 7, heating: 60 / s}
      - {frequency: 2.647 MHz, lamb_dicke: [0.055, -0.055], nbar: 4, heating: 2 / s}
