// A pulse lasts (angle mod 4 pi) * 2 * detuning / rabi^2. An adjoint turns its phase instead.
// RUN: qhil opt %s -p 'gates-to-pulses{qubit-toml-loc="%S/../../../../configs/benches/ion_chain/qubit.toml" gate-to-pulse-toml-loc="%S/../../../../configs/benches/ion_chain/gate.toml"}' | filecheck %s

func.func @circuit() attributes {qnode} {
  %angle = arith.constant -1.0 : f64
  %reg = quantum.alloc(1) : !quantum.reg
  %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
  %a1 = quantum.custom "RY"(%angle) %a : !quantum.bit
  %a2 = quantum.custom "SX"() %a1 adj : !quantum.bit
  return
}

// CHECK:      ion.ion {{.*}}"Yb171"
// CHECK:      %[[WRAPPED:.*]] = arith.constant 3.05543{{[0-9]*}}e-05 : f64
// CHECK-NEXT: %[[QUARTER:.*]] = arith.constant 4.14949{{[0-9]*}}e-06 : f64
// CHECK:      ion.parallelprotocol
// CHECK:        ion.pulse(%[[WRAPPED]] : f64) {{.*}}transition_index = 0 {{.*}} phase = 1.5707963267948966
// CHECK-NEXT:   ion.pulse(%[[WRAPPED]] : f64) {{.*}}transition_index = 2 {{.*}} phase = 1.5707963267948966
// CHECK:      ion.parallelprotocol
// CHECK:        ion.pulse(%[[QUARTER]] : f64) {{.*}}transition_index = 0 {{.*}} phase = 3.141592653589793
// CHECK-NOT:  quantum.custom
