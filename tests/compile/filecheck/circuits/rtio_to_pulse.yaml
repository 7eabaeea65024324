# RUN: qhil compile %s -o %t --emit-ir && cat %t/ir/0[34]-* | filecheck %s

# The `rtio` graph of from_qasm.qasm gets its times, and the bench's channels. The loop stays a loop.

qhil: 1
bench: ../../../../configs/benches/ion_chain.yaml
circuit: from_qasm.qasm

# CHECK:      builtin.module {
# CHECK-NEXT:   memref.global "private" constant @__qubit_map_0 : memref<1xindex> = dense<0>
# CHECK-NEXT:   func.func @__kernel__() -> i1 attributes {qnode} {
# CHECK-NEXT:     %0 = rtio.channel : !rtio.channel<"dds", [2 : i64], 0>
# CHECK-NEXT:     %1 = arith.constant 1.3208252736899299e-06 : f64
# CHECK-NEXT:     %2 = arith.constant 80000000.067741618 : f64
# CHECK-NEXT:     %3 = arith.constant 0.000000e+00 : f64
# CHECK-NEXT:     %4 = arith.constant 2.500000e-04 : f64
# CHECK-NEXT:     %5 = rtio.channel : !rtio.channel<"detect", 0>
# CHECK-NEXT:     %6 = rtio.empty : !rtio.event
# CHECK-NEXT:     %7 = arith.constant 0 : index
# CHECK-NEXT:     %8 = arith.constant 3 : index
# CHECK-NEXT:     %9 = arith.constant 1 : index
# CHECK-NEXT:     %10 = scf.for %11 = %7 to %8 step %9 iter_args(%12 = %6) -> (!rtio.event) {
# CHECK-NEXT:       %13 = rtio.pulse %0 duration(%1) frequency(%2) phase(%3) wait(%12) {offset = 0 : i64} : <"dds", [2 : i64], 0> -> !rtio.event
# CHECK-NEXT:       scf.yield %13 : !rtio.event
# CHECK-NEXT:     }
# CHECK-NEXT:     %14 = rtio.detect %5 duration(%4) wait(%10) : !rtio.channel<"detect", 0> -> !rtio.event
# CHECK-NEXT:     %15 = rtio.readout %14 {bright = 1 : i64} : i1
# CHECK-NEXT:     func.return %15 : i1
# CHECK-NEXT:   }
# CHECK-NEXT: }
# CHECK-NEXT: pulse.shot(duration = 1.362531 ms) {
# CHECK-NEXT:   pulse.play(channel = "cool", start = 0 ns, duration = 1 ms, amplitude = 1, {{.*}})
# CHECK-NEXT:   pulse.play(channel = "ion0.pump", start = 1.003792 ms, duration = 20 us, amplitude = 1, {{.*}})
# CHECK-NEXT:   pulse.repeat(start = 1.051472 ms, duration = 49.971 us, times = 3, body_duration = 16.657 us, {{.*}}) {
# CHECK-NEXT:     pulse.play(channel = "ion0.blue", start = 15.336 us, duration = 1.321 us, amplitude = 1, frequency = 80.000000068 MHz, {{.*}})
# CHECK-NEXT:   }
# CHECK-NEXT:   pulse.play(channel = "ion0.detect", start = 1.112531 ms, duration = 250 us, amplitude = 1, {{.*}})
# CHECK-NEXT:   pulse.count(channel = "ion0.pmt", start = 1.112531 ms, duration = 250 us, window = "measure.0", {{.*}})
# CHECK-NEXT: }
