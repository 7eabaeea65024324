// As in Catalyst, both arms start from one event, and the join at an edge has the latest event first and no empty one.
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' | filecheck %s

func.func @circuit(%flag: i1) attributes {llvm.linkage = #llvm.linkage<internal>, qnode} {
  %angle = arith.constant 1.0 : f64
  %reg = quantum.alloc(3) : !quantum.reg
  %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
  %b = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %c = quantum.extract %reg[2] : !quantum.reg -> !quantum.bit
  %a1 = quantum.custom "RX"(%angle) %a : !quantum.bit
  %b1 = quantum.custom "RX"(%angle) %b : !quantum.bit
  %after:3 = scf.if %flag -> (!quantum.bit, !quantum.bit, !quantum.bit) {
    %c1 = quantum.custom "RY"(%angle) %c : !quantum.bit
    scf.yield %a1, %b1, %c1 : !quantum.bit, !quantum.bit, !quantum.bit
  } else {
    %a2 = quantum.custom "RY"(%angle) %a1 : !quantum.bit
    %b2 = quantum.custom "RY"(%angle) %b1 : !quantum.bit
    scf.yield %a2, %b2, %c : !quantum.bit, !quantum.bit, !quantum.bit
  }
  return
}

// CHECK:      func.func @__kernel__(%flag: i1) attributes {qnode}
// CHECK:      %[[A:.*]] = rtio.pulse
// CHECK:      %[[B:.*]] = rtio.pulse
// CHECK-NEXT: %[[BOTH:.*]] = rtio.sync %[[B]], %[[A]] : !rtio.event
// CHECK-NEXT: scf.if %flag
// CHECK-NEXT:   rtio.channel : !rtio.channel<"dds", [2 : i64], 4>
// CHECK-NEXT:   %[[C:.*]] = rtio.pulse {{.*}} wait(%[[BOTH]])
// CHECK-NEXT:   %[[END:.*]] = rtio.sync %[[C]], %[[BOTH]] : !rtio.event
// CHECK-NEXT:   scf.yield %[[END]]
// CHECK-NEXT: } else {
// CHECK-NEXT:   %[[A2:.*]] = rtio.pulse {{.*}} wait(%[[BOTH]])
// CHECK-NEXT:   %[[B2:.*]] = rtio.pulse {{.*}} wait(%[[BOTH]])
// CHECK-NEXT:   rtio.sync %[[B2]], %[[A2]], %[[BOTH]] : !rtio.event
