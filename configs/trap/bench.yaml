# One ion on an optical qubit's laser. The simulated trap is not quite what `calibration.yaml` was designed for.
qhil: 1
name: one_ion_trap
calibration: calibration.yaml

instruments:
  kasli: {type: artiq, device_db: ../../device_db/kasli.py}

channels:
  cool: {output: kasli.urukul0_ch0, frequency: 190 MHz, attenuation: 12 dB, idle: enabled}
  repump: {output: kasli.urukul0_ch1, frequency: 80 MHz, attenuation: 10 dB, idle: enabled}
  detect: {output: kasli.urukul0_ch2, frequency: 197 MHz, attenuation: 12 dB}
  pump: {output: kasli.ttl4}
  ion0.drive: {output: kasli.urukul0_ch3, attenuation: 6 dB, max_amplitude: 0.8}
  ion0.counter: {input: kasli.pmt, max_rate: 500 kHz}

simulate:
  ion0:
    model: ion
    drive: ion0.drive
    reset: pump
    cool: cool
    detect: detect
    counter: ion0.counter
    frequency: 220.083 MHz
    rabi_rate: 135 kHz
    t2: 10 ms
    bright: 90 kHz
    dark: 3 kHz
    fluorescence: {frequency: 200 MHz, linewidth: 21 MHz, saturation: 1, repump: repump, to_dark: 2 Hz, to_bright: 5 Hz}
    pumping: {time: 1 us, error: 0.001}
    modes:
      - {frequency: 1.463 MHz, lamb_dicke: 0.093, nbar: 9, heating: 60 / s}
      - {frequency: 3.4 MHz, lamb_dicke: 0.04, nbar: 4, heating: 20 / s}
