// A loop and a branch survive, and carry the events of just the ions that they act on. A measured bit can decide.
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' | filecheck %s

func.func @circuit(%turns: index) attributes {qnode} {
  %angle = arith.constant 1.0 : f64
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %reg = quantum.alloc(2) : !quantum.reg
  %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
  %b = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %a1 = scf.for %i = %c0 to %turns step %c1 iter_args(%in = %a) -> (!quantum.bit) {
    %out = quantum.custom "RX"(%angle) %in : !quantum.bit
    scf.yield %out : !quantum.bit
  }
  %bit, %b1 = quantum.measure %b : i1, !quantum.bit
  %b2 = quantum.custom "Reset"() %b1 : !quantum.bit
  %a2 = scf.if %bit -> (!quantum.bit) {
    %out = quantum.custom "RY"(%angle) %a1 : !quantum.bit
    scf.yield %out : !quantum.bit
  } else {
    scf.yield %a1 : !quantum.bit
  }
  %a3 = quantum.custom "RX"(%angle) %a2 : !quantum.bit
  return
}

// CHECK:      %[[EMPTY:.*]] = rtio.empty
// CHECK-NEXT: %[[LOOP:.*]] = scf.for {{.*}} to %turns {{.*}} iter_args(%[[IN:.*]] = %[[EMPTY]]) -> (!rtio.event) {
// CHECK-NEXT:   rtio.channel :
// CHECK-NEXT:   %[[TURN:.*]] = rtio.pulse {{.*}} wait(%[[IN]])
// CHECK-NEXT:   scf.yield %[[TURN]] : !rtio.event
// CHECK-NEXT: }
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: %[[SEEN:.*]] = rtio.detect {{.*}} wait(%[[EMPTY]]) : !rtio.channel<"detect", 1>
// CHECK-NEXT: %[[BIT:.*]] = rtio.readout %[[SEEN]] {bright = 1 : i64}
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: rtio.reset {{.*}} wait(%[[SEEN]]) : !rtio.channel<"reset", 1>
// CHECK-NEXT: %[[IF:.*]] = scf.if %[[BIT]] -> (!rtio.event) {
// CHECK-NEXT:   rtio.channel :
// CHECK-NEXT:   %[[ARM:.*]] = rtio.pulse {{.*}} wait(%[[LOOP]])
// CHECK-NEXT:   scf.yield %[[ARM]] : !rtio.event
// CHECK-NEXT: } else {
// CHECK-NEXT:   scf.yield %[[LOOP]] : !rtio.event
// CHECK-NEXT: }
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: rtio.pulse {{.*}} wait(%[[IF]])
