# RUN: qhil compile %s -o %t --emit-ir && cat %t/ir/0[12]-* | filecheck %s

# OpenQASM becomes `quantum` gates, and those become the calibration's pulses. The loop stays a loop.

qhil: 1
bench: ../../../../configs/benches/two_transmons.yaml
circuit: from_qasm.qasm

# CHECK:      builtin.module {
# CHECK-NEXT:   func.func @circuit() -> i1 attributes {qnode} {
# CHECK-NEXT:     %0 = quantum.alloc(1) : !quantum.reg
# CHECK-NEXT:     %1 = arith.constant 5.000000e-01 : f64
# CHECK-NEXT:     %2 = arith.constant 0 : index
# CHECK-NEXT:     %3 = arith.constant 3 : index
# CHECK-NEXT:     %4 = arith.constant 1 : index
# CHECK-NEXT:     %5 = quantum.extract %0[0] : !quantum.reg -> !quantum.bit
# CHECK-NEXT:     %6 = scf.for %7 = %2 to %3 step %4 iter_args(%8 = %5) -> (!quantum.bit) {
# CHECK-NEXT:       %9 = quantum.custom "RX"(%1) %8 {qhil.written = "rx"} : !quantum.bit
# CHECK-NEXT:       scf.yield %9 : !quantum.bit
# CHECK-NEXT:     }
# CHECK-NEXT:     %10, %11 = quantum.measure %6 : i1, !quantum.bit
# CHECK-NEXT:     func.return %10 : i1
# CHECK-NEXT:   }
# CHECK-NEXT: }
# CHECK-NEXT: pulse.shot(duration = 601.388 us) {
# CHECK-NEXT:   pulse.repeat(start = 600 us, duration = 240 ns, times = 3, body_duration = 80 ns, {{.*}}) {
# CHECK-NEXT:     pulse.play(channel = "q0.drive", start = 0 ns, duration = 40 ns, amplitude = 0.1306, frequency = 5.12 GHz, phase = 270 deg, envelope = gaussian, {{.*}})
# CHECK-NEXT:     pulse.play(channel = "q0.drive", start = 40 ns, duration = 40 ns, amplitude = 0.1306, frequency = 5.12 GHz, phase = 61.352110241423361003398895263671875 deg, envelope = gaussian, {{.*}})
# CHECK-NEXT:     pulse.shift_phase(channel = "q0.drive", start = 80 ns, by = 331.352110241423361003398895263671875 deg, {{.*}})
# CHECK-NEXT:   }
# CHECK-NEXT:   pulse.play(channel = "q0.readout", start = 600.24 us, duration = 1 us, amplitude = 0.1, frequency = 7.21 GHz, {{.*}})
# CHECK-NEXT:   pulse.acquire(channel = "q0.readout", start = 600.388 us, duration = 1 us, window = "measure.0", rotation = 180 deg, threshold = -0.052, {{.*}})
# CHECK-NEXT: }
