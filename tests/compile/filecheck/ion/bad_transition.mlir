// Transitions are those of the module's ion.
// RUN: not qhil opt %s -p 'convert-ion-to-rtio{raman_reference=1.0e9}' 2>&1 | filecheck %s

func.func @circuit() attributes {qnode} {
  %ion = ion.ion {name = "toy", mass = 1.0 : f64, charge = 1.0 : f64, position = array<f64: 0.0, 0.0, 0.0>, levels = [#ion.level<label = "downstate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 0.0 : f64>, #ion.level<label = "upstate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 1.0e9 : f64>, #ion.level<label = "estate", principal = 6 : i64, spin = 0.5 : f64, orbital = 0.0 : f64, nuclear = 0.5 : f64, spin_orbital = 0.5 : f64, spin_orbital_nuclear = 0.0 : f64, spin_orbital_nuclear_magnetization = 0.0 : f64, energy = 8.0e9 : f64>], transitions = [#ion.transition<level_0 = "downstate", level_1 = "estate", einstein_a = 1.0 : f64, multipole = "E1">, #ion.transition<level_0 = "upstate", level_1 = "estate", einstein_a = 1.0 : f64, multipole = "E1">]} : !ion.ion
  %reg = quantum.alloc(2) : !quantum.reg
  %t = arith.constant 1.0e-06 : f64
  %bit = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %q = builtin.unrealized_conversion_cast %bit : !quantum.bit to !ion.qubit
  %done = ion.parallelprotocol(%q) : !ion.qubit {
  ^bb0(%a: !ion.qubit):
    %p = ion.pulse(%t : f64) %a {beam = #ion.beam<transition_index = 2 : i64, rabi = 1.0 : f64, detuning = 0.0 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.0 : f64} : !ion.pulse
    ion.yield %a : !ion.qubit
  }
  return
}

// CHECK: bad_transition.mlir:12:5: there is no transition 2; the ion has 2
