// A constant Z rotation goes into later phases. One that is not constant, and the sum over a loop's body, become shifts.
// RUN: qhil opt %s -p 'gates-to-pulses{fewest-pulses=true qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' | filecheck %s

func.func @circuit(%swept: f64, %turns: index) attributes {qnode} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %angle = arith.constant -0.25 : f64
  %reg = quantum.alloc(1) : !quantum.reg
  %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
  %b = quantum.custom "RZ"(%angle) %a : !quantum.bit
  %c = quantum.custom "RZ"(%swept) %b : !quantum.bit
  %d = scf.for %i = %c0 to %turns step %c1 iter_args(%in = %c) -> (!quantum.bit) {
    %e = quantum.custom "RZ"(%angle) %in : !quantum.bit
    %f = quantum.custom "SX"() %e : !quantum.bit
    scf.yield %f : !quantum.bit
  }
  %g = quantum.custom "SX"() %d : !quantum.bit
  return
}

// CHECK:      %[[HALF:.*]] = arith.constant 5.000000e-01 : f64
// CHECK:      %[[QUARTER:.*]] = arith.constant 2.500000e-01 : f64
// CHECK:      %[[BACK:.*]] = arith.negf %swept
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: rtio.shift_phase {{.*}}(%[[BACK]])
// CHECK:      scf.for
// CHECK-NEXT:   rtio.channel :
// CHECK-NEXT:   rtio.pulse {{.*}} phase(%[[HALF]])
// CHECK-NEXT:   rtio.shift_phase {{.*}}(%[[QUARTER]])
// CHECK:      rtio.pulse {{.*}} phase(%[[QUARTER]])
// CHECK-NEXT: func.return
