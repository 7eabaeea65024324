# The bench of ion.yaml, on a day when the line drifts.
qhil: 1
name: drifting_ion
calibration: ion_calibration.yaml

instruments:
  kasli: {type: artiq, device_db: ../../device_db/kasli.py}

channels:
  cool: {output: kasli.urukul0_ch0, frequency: 200 MHz, attenuation: 12 dB, idle: enabled}
  repump: {output: kasli.urukul0_ch1, frequency: 80 MHz, attenuation: 10 dB, idle: enabled}
  probe: {output: kasli.urukul0_ch2, attenuation: 6 dB, max_amplitude: 0.8}
  pump: {output: kasli.ttl4}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}

simulate:
  ion:
    model: ion
    drive: probe
    reset: pump
    detect: cool
    counter: pmt
    frequency: 220.003 MHz
    drift: 300 Hz / min
    rabi_rate: 125 kHz
    bright: 100 kHz
    dark: 1 kHz
    fluorescence: {frequency: 200 MHz, linewidth: 20 MHz}
    pumping: {time: 1 us}
