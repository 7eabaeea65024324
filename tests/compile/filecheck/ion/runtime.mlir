// The last step: the device, the read-out and its buffers go, as the kernel needs none of them.
// RUN: qhil opt %s | filecheck %s --check-prefix=READ
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"},convert-ion-to-rtio' | filecheck %s

func.func public @flip() -> memref<4xi64> attributes {llvm.linkage = #llvm.linkage<internal>, qnode} {
  %shots = arith.constant 10 : i64
  %half_turn = arith.constant 3.141592653589793 : f64
  quantum.device shots(%shots) ["library", "oqd", "{}"]
  %reg = quantum.alloc(2) : !quantum.reg
  %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
  %b = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
  %flipped = quantum.custom "RX"(%half_turn) %b : !quantum.bit
  %basis = quantum.compbasis qubits %a, %flipped : !quantum.obs
  %states = memref.alloca() : memref<4xf64>
  %tally = memref.alloc() : memref<4xi64>
  quantum.counts %basis in(%states : memref<4xf64>, %tally : memref<4xi64>)
  %whole = memref.alloc() : memref<4xi64>
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%states : memref<4xf64>) outs(%whole : memref<4xi64>) {
  ^bb0(%state: f64, %old: i64):
    %number = arith.fptosi %state : f64 to i64
    linalg.yield %number : i64
  }
  quantum.device_release
  return %tally : memref<4xi64>
}

// READ: quantum.device shots(%shots){{ ?}}["library", "oqd", "{}"]
// READ: quantum.compbasis qubits %a, %flipped : !quantum.obs
// READ: quantum.counts %basis in(%states : memref<4xf64>, %tally : memref<4xi64>)

// CHECK:     func.func @__kernel__() attributes
// CHECK-NOT: {{quantum[.]|memref|linalg}}
// CHECK:     rtio.pulse
// CHECK-NEXT: func.return{{$}}
