// RUN: qhil opt %s -p merge-touching-pulses | filecheck %s

pulse.shot(axes = [t: 3 points], duration = 2 us) {
  // These two touch at every point, and another channel's pulse does not part them.
  pulse.play(channel = "a", start = 0 ns, duration = 20 ns * index(t), amplitude = 0.5)
  pulse.play(channel = "b", start = 0 ns, duration = 40 ns, amplitude = 0.5, envelope = gaussian)
  pulse.play(channel = "a", start = 20 ns * index(t), duration = 30 ns, amplitude = 0.5)
  // This one touches them only at the last point.
  pulse.play(channel = "a", start = 70 ns, duration = 30 ns, amplitude = 0.5)
  // Another amplitude, a shape and a measurement each keep a pulse apart.
  pulse.play(channel = "a", start = 100 ns, duration = 30 ns, amplitude = 0.25)
  pulse.play(channel = "b", start = 40 ns, duration = 40 ns, amplitude = 0.5, envelope = gaussian)
  pulse.play(channel = "r", start = 0 ns, duration = 1 us, amplitude = 0.1, frequency = 7.2 GHz)
  pulse.play(channel = "r", start = 1 us, duration = 500 ns, amplitude = 0.1, frequency = 7.2 GHz)
  pulse.acquire(channel = "r", start = 1.148 us, duration = 500 ns, window = "m")
}

// CHECK:      pulse.shot(axes = [t: 3 points], duration = 2 us) {
// CHECK-NEXT:   pulse.play(channel = "a", start = 0 ns, duration = 30 ns + 20 ns * index(t), amplitude = 0.5)
// CHECK-NEXT:   pulse.play(channel = "b", start = 0 ns, duration = 40 ns, amplitude = 0.5, envelope = gaussian)
// CHECK-NEXT:   pulse.play(channel = "a", start = 70 ns, duration = 30 ns, amplitude = 0.5)
// CHECK-NEXT:   pulse.play(channel = "a", start = 100 ns, duration = 30 ns, amplitude = 0.25)
// CHECK-NEXT:   pulse.play(channel = "b", start = 40 ns, duration = 40 ns, amplitude = 0.5, envelope = gaussian)
// CHECK-NEXT:   pulse.play(channel = "r", start = 0 ns, duration = 1 us, amplitude = 0.1, frequency = 7.2 GHz)
// CHECK-NEXT:   pulse.play(channel = "r", start = 1 us, duration = 500 ns, amplitude = 0.1, frequency = 7.2 GHz)
// CHECK-NEXT:   pulse.acquire(channel = "r", start = 1.148 us, duration = 500 ns, window = "m")
// CHECK-NEXT: }
