qhil: 1
instruments:
  kasli: {type: artiq, device_db: servo_of_8.py}
channels:
  left: {output: kasli.fastino0.4, offset: 1 V, slew: 400 / s, assume_idle: true}
  right: {output: kasli.fastino0.5, offset: -2 V}
