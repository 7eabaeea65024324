# Its cards name no CPLD revision, so that ARTIQ 8 and 9 both take it.
qhil: 1
instruments:
  kasli: {type: artiq, device_db: ../../../../device_db/kasli_analog.py}
channels:
  gate: {output: kasli.ttl4}
  far: {output: kasli.ttl20}
  tone: {output: kasli.urukul0_ch0, frequency: 80 MHz, attenuation: 3 dB}
  wide: {output: kasli.urukul2_ch1, frequency: 110 MHz}
  dac: {output: kasli.zotino0.2, offset: 0.1}
  kept: {output: kasli.zotino0.5, idle: keep}
  adc: {input: kasli.sampler0.6}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}
  edges: {input: kasli.ttl1, max_rate: 200 kHz}
