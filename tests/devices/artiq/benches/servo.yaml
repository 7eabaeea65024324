qhil: 1
instruments:
  kasli: {type: artiq, device_db: ../../../../device_db/kasli_servo.py, initialise: true}
channels:
  left: {output: kasli.fastino0.0, offset: 1 V}
  right: {output: kasli.fastino0.31}
  clock: {output: kasli.clock0, frequency: 1 MHz}
  microwave: {output: kasli.mirny0_ch1, frequency: 3.07 GHz, attenuation: 6 dB}
  tone: {output: kasli.urukul0_ch0, frequency: 80 MHz}
  held:
    output: kasli.suservo0_ch0
    frequency: 200 MHz
    attenuation: 10 dB
    servo: {adc: 3, kp: -0.1, ki: -30000 / s, gain: 10}
  plain: {output: kasli.suservo0_ch5, frequency: 110 MHz}
