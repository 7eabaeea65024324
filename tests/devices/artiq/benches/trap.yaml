qhil: 1
instruments:
  kasli: {type: artiq, device_db: ../../../../device_db/kasli_analog.py}
channels:
  gate: {output: kasli.ttl4}
  low: {output: kasli.ttl5, inverted: true}
  shutter: {output: kasli.ttl6, inverted: true, latency: {open: 30 us, close: 10 us}}
  lamp: {output: kasli.ttl7, idle: enabled}
  cool: {output: kasli.urukul0_ch0, frequency: 110 MHz, amplitude: 0.4, attenuation: 3 dB, idle: enabled}
  probe: {output: kasli.urukul0_ch1, frequency: 80 MHz}
  endcap: {output: kasli.zotino0.0, offset: 0.3}
  coil: {output: kasli.zotino0.1, offset: -0.2, idle: disabled}
  slow: {output: kasli.zotino0.2, offset: 0.05, slew: 100 / s}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}
