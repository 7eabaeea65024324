// The first steps: the device database, the ion's data, the kernel function, and the pulses on transition 0.
// RUN: qhil opt %s -p 'convert-ion-to-rtio{raman_reference=1.0e9 device_db="%S/device_db.json"}' | filecheck %s
// RUN: not qhil opt %s -p 'convert-ion-to-rtio{raman_reference=1.0e9 device_db="%S/absent.json"}' 2>&1 | filecheck %s --check-prefix=NODB

func.func private @helper()
func.func @circuit(%length: f64) attributes {qnode} {
  %ion = ion.ion {name = "toy", mass = 1.0 : f64, charge = 1.0 : f64, position = array<f64: 0.0, 0.0, 0.0>, levels = [#ion.level<label = "downstate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 0.0 : f64>, #ion.level<label = "upstate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 1.0e9 : f64>, #ion.level<label = "estate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 8.0e9 : f64>], transitions = [#ion.transition<level_0 = "downstate", level_1 = "estate", einstein_a = 1.0 : f64, multipole = "E1">, #ion.transition<level_0 = "upstate", level_1 = "estate", einstein_a = 1.0 : f64, multipole = "E1">]} : !ion.ion
  %reg = quantum.alloc(2) : !quantum.reg
  %t = arith.constant 1.0e-06 : f64
  %bit = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %q = builtin.unrealized_conversion_cast %bit : !quantum.bit to !ion.qubit
  %done = ion.parallelprotocol(%q) : !ion.qubit {
  ^bb0(%a: !ion.qubit):
    %p0 = ion.pulse(%length : f64) %a {beam = #ion.beam<transition_index = 0 : i64, rabi = 1.0 : f64, detuning = 0.0 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.0 : f64} : !ion.pulse
    %p1 = ion.pulse(%length : f64) %a {beam = #ion.beam<transition_index = 1 : i64, rabi = 1.0 : f64, detuning = 0.0 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.0 : f64} : !ion.pulse
    ion.yield %a : !ion.qubit
  }
  return
}

// CHECK:      builtin.module attributes {rtio.config = #rtio.config<{probe = "urukul0_ch0", urukul0_ch0 = {arguments = {chip_select = 4 : i64, refclk = 1.250000e+08 : f64}, class = "AD9910"}}>} {
// CHECK-NEXT:   memref.global "private" constant @__qubit_map_0 : memref<2xindex> = dense<[0, 1]>
// CHECK-NEXT:   func.func @__kernel__(%length: f64) attributes {qnode} {
// CHECK-NEXT:     %0 = arith.constant 114084601.643{{[0-9]*}} : f64
// CHECK-NEXT:     %1 = arith.constant 0.000000e+00 : f64
// CHECK-NEXT:     %2 = rtio.empty : !rtio.event
// CHECK-NEXT:     %3 = rtio.channel : !rtio.channel<"dds", [1 : i64], 2>
// CHECK-NEXT:     %4 = rtio.pulse %3 duration(%length) frequency(%0) phase(%1) wait(%2) {offset = 0 : i64}
// CHECK-NEXT:     func.return
// CHECK-NEXT:   }
// CHECK-NEXT: }

// NODB: absent.json: the device database cannot be read
