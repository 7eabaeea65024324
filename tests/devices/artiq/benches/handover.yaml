qhil: 1
instruments:
  kasli: {type: artiq, device_db: ../../../../device_db/kasli_analog.py}
channels:
  cool: {output: kasli.urukul0_ch0, frequency: 200 MHz, attenuation: 12 dB, idle: enabled}
  repump: {output: kasli.urukul3_ch0, frequency: 80 MHz, idle: enabled}
  shutter: {output: kasli.ttl2, inverted: true, latency: {open: 3 us, close: 1 us}, idle: enabled}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}
  endcap: {output: kasli.zotino0.0, offset: 0.3, slew: 500 / s}
  shim: {output: kasli.zotino0.1, offset: -0.1, idle: disabled}
  coil: {output: kasli.zotino0.2, offset: 0.01, idle: keep, slew: 100 / s}
