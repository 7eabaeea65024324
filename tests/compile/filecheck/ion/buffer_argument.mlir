// An argument comes in a buffer once Catalyst has lowered its tensors. The kernel keeps the reads that it needs.
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' | filecheck %s

func.func @circuit(%flags: memref<2xi64>, %unused: memref<f64>) attributes {qnode} {
  %zero = arith.constant 0 : i64
  %one = memref.subview %flags[1] [1] [1] : memref<2xi64> to memref<1xi64, strided<[1], offset: 1>>
  %alone = memref.collapse_shape %one [] : memref<1xi64, strided<[1], offset: 1>> into memref<i64, strided<[], offset: 1>>
  %flag = memref.load %alone[] : memref<i64, strided<[], offset: 1>>
  %other = memref.load %unused[] : memref<f64>
  %is_set = arith.cmpi ne, %flag, %zero : i64
  %reg = quantum.alloc(1) : !quantum.reg
  %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
  %b = scf.if %is_set -> (!quantum.bit) {
    %flipped = quantum.custom "PauliX"() %a : !quantum.bit
    scf.yield %flipped : !quantum.bit
  } else {
    scf.yield %a : !quantum.bit
  }
  %z = quantum.namedobs %b[ PauliZ] : !quantum.obs
  %value = quantum.expval %z : f64
  return
}

// CHECK:      func.func @__kernel__(%flags: memref<2xi64>, %unused: memref<f64>)
// CHECK:      memref.subview %flags[1] [1] [1]
// CHECK-NEXT: memref.collapse_shape
// CHECK-NEXT: memref.load
// CHECK-NEXT: arith.cmpi ne
// CHECK:      scf.if
// CHECK-NEXT:   rtio.channel :
// CHECK-NEXT:   rtio.pulse
