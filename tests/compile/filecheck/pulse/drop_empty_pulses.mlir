// RUN: qhil opt %s -p drop-empty-pulses | filecheck %s

// A pulse goes only if it is empty at every point, and a shift only if it is whole turns at every point.

pulse.shot(axes = [t: 3 points], duration = 1 us) {
  pulse.play(channel = "a", start = 0 ns, duration = 0 ns, amplitude = 0.5)
  pulse.play(channel = "a", start = 0 ns, duration = 20 ns * index(t), amplitude = 0.5)
  pulse.shift_phase(channel = "b", start = 0 ns, by = 720 deg)
  pulse.shift_phase(channel = "b", start = 0 ns, by = 180 deg * index(t))
  pulse.repeat(start = 100 ns, duration = 80 ns, times = 2, body_duration = 40 ns) {
    pulse.play(channel = "a", start = 0 ns, duration = 0 ns, amplitude = 1)
  }
}

// CHECK:      pulse.shot(axes = [t: 3 points], duration = 1 us) {
// CHECK-NEXT:   pulse.play(channel = "a", start = 0 ns, duration = 20 ns * index(t), amplitude = 0.5)
// CHECK-NEXT:   pulse.shift_phase(channel = "b", start = 0 ns, by = 180 deg * index(t))
// CHECK-NEXT:   pulse.repeat(start = 100 ns, duration = 80 ns, times = 2, body_duration = 40 ns) {
// CHECK-NEXT:   }
// CHECK-NEXT: }
