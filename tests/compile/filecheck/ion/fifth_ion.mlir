// The calibration has four ions.
// RUN: not qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' 2>&1 | filecheck %s

func.func @circuit() attributes {qnode} {
  %angle = arith.constant 1.0 : f64
  %reg = quantum.alloc(5) : !quantum.reg
  %q = quantum.extract %reg[4] : !quantum.reg -> !quantum.bit
  %r = quantum.custom "RX"(%angle) %q : !quantum.bit
  return
}

// CHECK: fifth_ion.mlir:8:3: 'RX' acts on qubit 4, but there are 4 calibrated ions
