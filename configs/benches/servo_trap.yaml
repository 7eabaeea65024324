# An ion whose beams come from a SUServo and an Urukul, with a Mirny, a clock and a Fastino around it.
qhil: 1
name: servo_trap

instruments:
  kasli: {type: artiq, device_db: ../../device_db/kasli_servo.py}

channels:
  cool:
    output: kasli.suservo0_ch0
    frequency: 200 MHz
    amplitude: 0.4  # the set point, as the channel has a servo
    attenuation: 10 dB
    servo: {adc: 0, kp: -0.1, ki: -30000 / s}
    idle: enabled
  pump: {output: kasli.suservo0_ch1, frequency: 110 MHz, amplitude: 0.5}
  probe: {output: kasli.urukul0_ch2, frequency: 220 MHz}
  sidebands: {output: kasli.mirny0_ch0, frequency: 3.07 GHz, attenuation: 6 dB, idle: enabled}
  chopper: {output: kasli.clock0, frequency: 1 MHz}
  endcap: {output: kasli.fastino0.0, offset: 3 V}
  shim_x: {output: kasli.fastino0.1, offset: 0 V}
  shim_y: {output: kasli.fastino0.2, offset: 0 V}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}

simulate:
  ion:
    model: ion
    drive: probe
    reset: pump
    detect: cool
    counter: pmt
    frequency: 220 MHz
    rabi_rate: 125 kHz
    bright: 200 kHz  # at amplitude 1, which is 100 kHz at the set point
    dark: 1 kHz
    fluorescence: {frequency: 200 MHz, linewidth: 20 MHz, saturation: 4.25}
    pumping: {time: 250 ns, frequency: 110 MHz}
