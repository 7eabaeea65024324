// Channels are static, so an index must be.
// RUN: not qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' 2>&1 | filecheck %s

func.func @circuit(%i: i64) attributes {qnode} {
  %reg = quantum.alloc(2) : !quantum.reg
  %q = quantum.extract %reg[%i] : !quantum.reg -> !quantum.bit
  return
}

// CHECK: moving_index.mlir:6:3: the number in this 'quantum.extract' is not a constant
