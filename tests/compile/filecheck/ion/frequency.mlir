// A pulse's frequency is (upper level - lower level + detuning) / 2 pi - the Raman reference. Its tone picks its channel.
// RUN: qhil opt %s -p 'convert-ion-to-rtio{raman_reference=1.0e9}' | filecheck %s
// RUN: qhil opt %s -p 'convert-ion-to-rtio{raman_reference=0.9e9}' | filecheck %s --check-prefix=LOWER
// RUN: not qhil opt %s -p 'convert-ion-to-rtio{raman_reference=0.5e9}' 2>&1 | filecheck %s --check-prefix=HIGH
// RUN: not qhil opt %s -p 'convert-ion-to-rtio{raman_reference=1.12e9}' 2>&1 | filecheck %s --check-prefix=NEGATIVE

func.func @circuit() attributes {qnode} {
  %ion = ion.ion {name = "toy", mass = 1.0 : f64, charge = 1.0 : f64, position = array<f64: 0.0, 0.0, 0.0>, levels = [#ion.level<label = "downstate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 0.0 : f64>, #ion.level<label = "upstate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 1.0e9 : f64>, #ion.level<label = "estate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 8.0e9 : f64>], transitions = [#ion.transition<level_0 = "downstate", level_1 = "estate", einstein_a = 1.0 : f64, multipole = "E1">, #ion.transition<level_0 = "upstate", level_1 = "estate", einstein_a = 1.0 : f64, multipole = "E1">]} : !ion.ion
  %reg = quantum.alloc(2) : !quantum.reg
  %t = arith.constant 1.0e-06 : f64
  %bit = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %q = builtin.unrealized_conversion_cast %bit : !quantum.bit to !ion.qubit
  %done = ion.parallelprotocol(%q) : !ion.qubit {
  ^bb0(%a: !ion.qubit):
    %blue = ion.pulse(%t : f64) %a {beam = #ion.beam<transition_index = 1 : i64, rabi = 1.0 : f64, detuning = 1.0e8 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.5 : f64} : !ion.pulse
    %red = ion.pulse(%t : f64) %a {beam = #ion.beam<transition_index = 1 : i64, rabi = 1.0 : f64, detuning = -1.0e8 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.5 : f64} : !ion.pulse
    ion.yield %a : !ion.qubit
  }
  return
}

// CHECK:      %[[T:.*]] = arith.constant 1.000000e-06 : f64
// CHECK-NEXT: %[[HIGHER:.*]] = arith.constant 130000095.95{{[0-9]*}} : f64
// CHECK-NEXT: %[[PHASE:.*]] = arith.constant 5.000000e-01 : f64
// CHECK-NEXT: %[[BELOW:.*]] = arith.constant 98169107.33{{[0-9]*}} : f64
// CHECK:      %[[BLUE:.*]] = rtio.channel : !rtio.channel<"dds", [1 : i64], 2>
// CHECK-NEXT: rtio.pulse %[[BLUE]] duration(%[[T]]) frequency(%[[HIGHER]]) phase(%[[PHASE]]) {{.*}} {offset = 0 : i64}
// CHECK-NEXT: %[[RED:.*]] = rtio.channel : !rtio.channel<"dds", [1 : i64], 3>
// CHECK-NEXT: rtio.pulse %[[RED]] duration(%[[T]]) frequency(%[[BELOW]]) phase(%[[PHASE]]) {{.*}} {offset = 1 : i64}

// LOWER: arith.constant 230000095.95
// HIGH: frequency.mlir:15:5: the tone for ion 1 would be 630.000096 MHz, which a DDS cannot make
// NEGATIVE: frequency.mlir:16:5: the tone for ion 1 would be -21.8308927 MHz, which a DDS cannot make
