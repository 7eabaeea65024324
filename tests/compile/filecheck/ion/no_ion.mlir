// The ion's data must be there, once.
// RUN: not qhil opt %s -p 'convert-ion-to-rtio{raman_reference=1.0e9}' 2>&1 | filecheck %s

func.func @circuit() attributes {qnode} {
  %reg = quantum.alloc(2) : !quantum.reg
  %t = arith.constant 1.0e-06 : f64
  %bit = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %q = builtin.unrealized_conversion_cast %bit : !quantum.bit to !ion.qubit
  %done = ion.parallelprotocol(%q) : !ion.qubit {
  ^bb0(%a: !ion.qubit):
    %p = ion.pulse(%t : f64) %a {beam = #ion.beam<transition_index = 1 : i64, rabi = 1.0 : f64, detuning = 0.0 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.0 : f64} : !ion.pulse
    ion.yield %a : !ion.qubit
  }
  return
}

// CHECK: no_ion.mlir:4:1: the module has 0 `ion.ion` operations
