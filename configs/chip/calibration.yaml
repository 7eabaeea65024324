# The chip's design values. A tune-up rewrites them, so work on a copy of this folder.
feedline:
  time_of_flight: 148 ns
  probe: {channel: q0.readout, frequency: 7.22 GHz, amplitude: 0.3}  # far from every resonator
q0:
  frequency: 3.9 GHz
  bias: 0
  t1: 50 us
  t2: 50 us
  x180: {channel: q0.drive, shape: drag, lifted: true, beta: 0, duration: 40 ns, amplitude: 0.29, frequency: q0.frequency}
  x90: {use: q0.x180, amplitude: q0.x180.amplitude / 2}
  measurement: {channel: q0.readout, frequency: 7.3 GHz, duration: 1 us, amplitude: 0.04, rotation: 0 deg, threshold: 0.02}
q1:
  frequency: 4.5 GHz
  bias: 0
  t1: 50 us
  t2: 50 us
  x180: {channel: q1.drive, shape: drag, lifted: true, beta: 0, duration: 40 ns, amplitude: 0.29, frequency: q1.frequency}
  x90: {use: q1.x180, amplitude: q1.x180.amplitude / 2}
  measurement: {channel: q1.readout, frequency: 7.38 GHz, duration: 1 us, amplitude: 0.04, rotation: 0 deg, threshold: 0.02}
q2:
  frequency: 5.1 GHz
  bias: 0
  t1: 50 us
  t2: 50 us
  x180: {channel: q2.drive, shape: drag, lifted: true, beta: 0, duration: 40 ns, amplitude: 0.29, frequency: q2.frequency}
  x90: {use: q2.x180, amplitude: q2.x180.amplitude / 2}
  measurement: {channel: q2.readout, frequency: 7.47 GHz, duration: 1 us, amplitude: 0.04, rotation: 0 deg, threshold: 0.02}
q3:
  frequency: 5.7 GHz
  bias: 0
  t1: 50 us
  t2: 50 us
  x180: {channel: q3.drive, shape: drag, lifted: true, beta: 0, duration: 40 ns, amplitude: 0.29, frequency: q3.frequency}
  x90: {use: q3.x180, amplitude: q3.x180.amplitude / 2}
  measurement: {channel: q3.readout, frequency: 7.57 GHz, duration: 1 us, amplitude: 0.04, rotation: 0 deg, threshold: 0.02}
q4:
  frequency: 6.3 GHz
  bias: 0
  t1: 50 us
  t2: 50 us
  x180: {channel: q4.drive, shape: drag, lifted: true, beta: 0, duration: 40 ns, amplitude: 0.29, frequency: q4.frequency}
  x90: {use: q4.x180, amplitude: q4.x180.amplitude / 2}
  measurement: {channel: q4.readout, frequency: 7.68 GHz, duration: 1 us, amplitude: 0.04, rotation: 0 deg, threshold: 0.02}
cz01:
  pulse: {channel: q1.flux, duration: 50 ns, amplitude: 0.275}
  rz0: 0 deg
  rz1: 0 deg
cz12:
  pulse: {channel: q2.flux, duration: 50 ns, amplitude: 0.259}
  rz0: 0 deg
  rz1: 0 deg
cz23:
  pulse: {channel: q3.flux, duration: 50 ns, amplitude: 0.246}
  rz0: 0 deg
  rz1: 0 deg
cz34:
  pulse: {channel: q4.flux, duration: 50 ns, amplitude: 0.234}
  rz0: 0 deg
  rz1: 0 deg
