# The ion of `ion.yaml`, on a crate that also has an AD9912, a Zotino, a Sampler and a satellite.
qhil: 1
name: trap

instruments:
  kasli: {type: artiq, device_db: ../../device_db/kasli_analog.py}

channels:
  cool: {output: kasli.urukul2_ch0, frequency: 200 MHz, attenuation: 12 dB, idle: enabled}
  probe: {output: kasli.urukul0_ch2, frequency: 220 MHz, attenuation: 6 dB, latency: 400 ns}
  pump: {output: kasli.ttl20}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}
  shim: {output: kasli.zotino0.0, max_amplitude: 0.9}
  monitor: {input: kasli.sampler0.7}

simulate:
  ion:
    model: ion
    drive: probe
    reset: pump
    detect: cool
    counter: pmt
    frequency: 220 MHz
    rabi_rate: 125 kHz
    bright: 100 kHz
    dark: 1 kHz
    fluorescence: {frequency: 200 MHz, linewidth: 20 MHz}
    pumping: {time: 1 us}
  divider: {model: cable, from: shim, to: monitor, gain: 0.5}
