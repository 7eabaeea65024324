qhil: 1
instruments:
  kasli: {type: artiq, device_db: ../../../../device_db/kasli_analog.py}
channels:
  tone: {output: kasli.urukul0_ch0}
  second: {output: kasli.urukul0_ch1, amplitude: 0.3}
  wide: {output: kasli.urukul2_ch0}
  wider: {output: kasli.urukul2_ch1}
  dac: {output: kasli.zotino0.2, offset: 0.1}
