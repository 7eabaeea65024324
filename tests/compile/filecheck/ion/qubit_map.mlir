// Registers are numbered one after another, and a qubit keeps its ion wherever it is inserted.
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' | filecheck %s

func.func @circuit() attributes {qnode} {
  %angle = arith.constant 1.0 : f64
  %one = arith.constant 1 : i64
  %reg = quantum.alloc(2) : !quantum.reg
  %more = quantum.alloc(2) : !quantum.reg
  %a = quantum.extract %reg[%one] : !quantum.reg -> !quantum.bit
  %b = quantum.extract %more[1] : !quantum.reg -> !quantum.bit
  %a1 = quantum.custom "RX"(%angle) %a : !quantum.bit
  %b1 = quantum.custom "RX"(%angle) %b : !quantum.bit
  %moved = quantum.insert %reg[0], %b1 : !quantum.reg, !quantum.bit
  %c = quantum.extract %moved[0] : !quantum.reg -> !quantum.bit
  %c1 = quantum.custom "RX"(%angle) %c : !quantum.bit
  return
}

// CHECK:      memref.global "private" constant @__qubit_map_0 : memref<2xindex> = dense<[0, 1]>
// CHECK-NEXT: memref.global "private" constant @__qubit_map_1 : memref<2xindex> = dense<[2, 3]>
// CHECK:      %[[ION1:.*]] = rtio.channel : !rtio.channel<"dds", [2 : i64], 2>
// CHECK-NEXT: rtio.pulse %[[ION1]]
// CHECK-NEXT: %[[ION3:.*]] = rtio.channel : !rtio.channel<"dds", [2 : i64], 6>
// CHECK-NEXT: %[[FIRST:.*]] = rtio.pulse %[[ION3]]
// CHECK-NEXT: rtio.pulse %[[ION3]] {{.*}} wait(%[[FIRST]])
