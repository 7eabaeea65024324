qhil: 1
instruments:
  kasli: {type: artiq, device_db: servo_of_8.py, initialise: true}
channels:
  left: {output: kasli.fastino0.4, offset: 1 V}
  right: {output: kasli.fastino0.5, offset: -2 V}
  held:
    output: kasli.suservo0_ch0
    frequency: 200 MHz
    attenuation: 10 dB
    servo: {adc: 3, kp: -0.1, ki: -30000 / s, gain: 10}
  spare1: {output: kasli.suservo0_ch1, attenuation: 31 dB}
  spare2: {output: kasli.suservo0_ch2, attenuation: 31 dB}
  spare3: {output: kasli.suservo0_ch3, attenuation: 31 dB}
  plain: {output: kasli.suservo0_ch5, frequency: 110 MHz}
