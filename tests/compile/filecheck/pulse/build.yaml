# RUN: qhil compile %s -o %t --emit-ir && cat %t/ir/*-pulse-built.mlir | filecheck %s

# Waits and parallel branches dissolve into start times. Loops and branches stay, and count from their own start.

qhil: 1
bench: ../../../../configs/benches/transmon.yaml
sweep:
  delay: {from: 100 ns, to: 300 ns, points: 3}
sequence:
  - parallel:
      - pulse: {channel: q0.drive, duration: 40 ns, amplitude: 0.5, frequency: 5.12 GHz, shape: drag, beta: 0.2}
      - pulse: {channel: q0.flux, duration: 60 ns, amplitude: 0.1}
  - wait: delay
  - shift_phase: {channel: q0.drive, by: 90 deg}
  - repeat:
      times: 3
      do:
        - wait: 20 ns
        - pulse: {channel: q0.flux, duration: 20 ns, amplitude: -0.1}
  - measure: {channel: q0.readout, duration: 1 us, amplitude: 0.2, frequency: 7.21 GHz, threshold: 0.01, as: m}
  - wait: 600 ns
  - if:
      condition: m == 0
      then:
        - pulse: {channel: q0.drive, duration: 40 ns, amplitude: 0.5, frequency: 5.12 GHz}

# CHECK:      pulse.shot(axes = [delay: 3 points], duration = 2.068 us + 100 ns * index(delay)) {
# CHECK-NEXT:   pulse.play(channel = "q0.drive", start = 0 ns, duration = 40 ns, amplitude = 0.5, frequency = 5.12 GHz, envelope = drag(beta = 0.2), {{.*}})
# CHECK-NEXT:   pulse.play(channel = "q0.flux", start = 0 ns, duration = 60 ns, amplitude = 0.1, {{.*}})
# CHECK-NEXT:   pulse.shift_phase(channel = "q0.drive", start = 160 ns + 100 ns * index(delay), by = 90 deg, {{.*}})
# CHECK-NEXT:   pulse.repeat(start = 160 ns + 100 ns * index(delay), duration = 120 ns, times = 3, body_duration = 40 ns, {{.*}}) {
# CHECK-NEXT:     pulse.play(channel = "q0.flux", start = 20 ns, duration = 20 ns, amplitude = -0.1, {{.*}})
# CHECK-NEXT:   }
# CHECK-NEXT:   pulse.play(channel = "q0.readout", start = 280 ns + 100 ns * index(delay), duration = 1 us, amplitude = 0.2, frequency = 7.21 GHz, {{.*}})
# CHECK-NEXT:   pulse.acquire(channel = "q0.readout", start = 428 ns + 100 ns * index(delay), duration = 1 us, window = "m", threshold = 0.01, {{.*}})
# CHECK-NEXT:   pulse.if(start = 2.028 us + 100 ns * index(delay), duration = 40 ns, condition = not("m" >= 1), {{.*}}) {
# CHECK-NEXT:     pulse.play(channel = "q0.drive", start = 0 ns, duration = 40 ns, amplitude = 0.5, frequency = 5.12 GHz, {{.*}})
# CHECK-NEXT:   } {
# CHECK-NEXT:   }
# CHECK-NEXT: }
