// RUN: qhil opt %s -p drop-empty-pulses,merge-touching-pulses | filecheck %s

pulse.shot(duration = 1 us) {
  // The empty pulse and the whole turn lose their rows.
  pulse.train(channel = "a", start = 0 ns, duration = 80 ns, rows = [0 at 0 ns, 1 at 0 ns from "x":2, 2 at 40 ns, 1 at 40 ns from "x":4]) {
    pulse.play(channel = "a", start = 0 ns, duration = 0 ns, amplitude = 0.5)
    pulse.play(channel = "a", start = 0 ns, duration = 40 ns, amplitude = 0.5, envelope = gaussian)
    pulse.shift_phase(channel = "a", start = 0 ns, by = 360 deg)
  }
  // Two of these touch.
  pulse.train(channel = "b", start = 10 ns, duration = 70 ns, rows = [0 at 0 ns, 0 at 20 ns, 0 at 50 ns]) {
    pulse.play(channel = "b", start = 0 ns, duration = 20 ns, amplitude = 0.5)
  }
  // None of these do.
  pulse.train(channel = "c", start = 0 ns, duration = 50 ns, rows = [0 at 0 ns from "x":5, 0 at 30 ns from "x":6]) {
    pulse.play(channel = "c", start = 0 ns, duration = 20 ns, amplitude = 0.5)
  }
  // The last of these touches the pulse after it.
  pulse.train(channel = "d", start = 0 ns, duration = 50 ns, rows = [0 at 0 ns, 0 at 30 ns]) {
    pulse.play(channel = "d", start = 0 ns, duration = 20 ns, amplitude = 0.5)
  }
  pulse.play(channel = "d", start = 50 ns, duration = 5 ns, amplitude = 0.5)
}

// CHECK:      pulse.shot(duration = 1 us) {
// CHECK-NEXT:   pulse.train(channel = "a", start = 0 ns, duration = 80 ns, rows = [0 at 0 ns from "x":2, 0 at 40 ns from "x":4]) {
// CHECK-NEXT:     pulse.play(channel = "a", start = 0 ns, duration = 40 ns, amplitude = 0.5, envelope = gaussian)
// CHECK-NEXT:   }
// CHECK-NEXT:   pulse.play(channel = "b", start = 10 ns, duration = 40 ns, amplitude = 0.5)
// CHECK-NEXT:   pulse.play(channel = "b", start = 60 ns, duration = 20 ns, amplitude = 0.5)
// CHECK-NEXT:   pulse.train(channel = "c", start = 0 ns, duration = 50 ns, rows = [0 at 0 ns from "x":5, 0 at 30 ns from "x":6]) {
// CHECK-NEXT:     pulse.play(channel = "c", start = 0 ns, duration = 20 ns, amplitude = 0.5)
// CHECK-NEXT:   }
// CHECK-NEXT:   pulse.play(channel = "d", start = 0 ns, duration = 20 ns, amplitude = 0.5)
// CHECK-NEXT:   pulse.play(channel = "d", start = 30 ns, duration = 25 ns, amplitude = 0.5)
// CHECK-NEXT: }
