// A protocol becomes flat pulses that wait for the join of its ions, which then wait for the join of its pulses.
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' | filecheck %s
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' -t generic | filecheck %s --check-prefix=CLEAN

func.func @circuit() attributes {qnode} {
  %angle = arith.constant 1.0 : f64
  %reg = quantum.alloc(3) : !quantum.reg
  %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
  %b = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %c = quantum.extract %reg[2] : !quantum.reg -> !quantum.bit
  %a1 = quantum.custom "RX"(%angle) %a : !quantum.bit
  %a2, %b1 = quantum.custom "MS"(%angle) %a1, %b : !quantum.bit, !quantum.bit
  %b2 = quantum.custom "RY"(%angle) %b1 : !quantum.bit
  %c1 = quantum.custom "RX"(%angle) %c : !quantum.bit
  %back = quantum.insert %reg[1], %b2 : !quantum.reg, !quantum.bit
  quantum.dealloc %back : !quantum.reg
  return
}

// CHECK:      %[[EMPTY:.*]] = rtio.empty : !rtio.event
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: %[[RX:.*]] = rtio.pulse {{.*}} wait(%[[EMPTY]]) {{.*}}], 0>
// CHECK-NEXT: %[[IN:.*]] = rtio.sync %[[RX]], %[[EMPTY]] : !rtio.event
// CHECK-NEXT: %[[P0:.*]] = rtio.pulse {{.*}} wait(%[[IN]]) {{.*}}], 0>
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: %[[P1:.*]] = rtio.pulse {{.*}} wait(%[[IN]]) {{.*}}], 1>
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: %[[P2:.*]] = rtio.pulse {{.*}} wait(%[[IN]]) {{.*}}], 2>
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: %[[P3:.*]] = rtio.pulse {{.*}} wait(%[[IN]]) {{.*}}], 3>
// CHECK-NEXT: %[[OUT:.*]] = rtio.sync %[[P0]], %[[P1]], %[[P2]], %[[P3]] : !rtio.event
// CHECK-NEXT: rtio.pulse {{.*}} wait(%[[OUT]]) {{.*}}], 2>
// CHECK-NEXT: rtio.channel :
// CHECK-NEXT: rtio.pulse {{.*}} wait(%[[EMPTY]]) {{.*}}], 4>
// CHECK-NEXT: func.return

// CLEAN:     "builtin.module"
// CLEAN-NOT: {{quantum[.]|"ion[.]|!ion[.]|memref[.](load|get_global)|unrealized|qubit_to_channel}}
