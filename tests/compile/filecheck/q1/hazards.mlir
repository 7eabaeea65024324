// RUN: qhil opt %s -p pad-q1-hazards -t q1asm | filecheck %s
// RUN: qhil opt %s -p pad-q1-hazards,pad-q1-hazards -t q1asm | filecheck %s

"q1_sequence.sequence"() ({
  %n = q1.ir.move () <{imm = #q1.su32_imm<9>}> : () -> !q1.reg<R0>
  %a = q1.ir.move () <{imm = #q1.su32_imm<20>}> : () -> !q1.reg<R1>
  q1.x.label () <{reference = #q1.label"first"}> : () -> ()
  q1.r.wait (%a) : (!q1.reg<R1>) -> ()
  %m = q1.ri.loop () <{imm = #q1.label"first"}> : () -> !q1.reg<R0>
  %low, %high = q1.rrrr.mulu32 (%m, %a) : (!q1.reg<R0>, !q1.reg<R1>) -> (!q1.reg<R2>, !q1.reg<R3>)
  %k = q1.rr.move (%low) : (!q1.reg<R2>) -> !q1.reg<R0>
  q1.x.label () <{reference = #q1.label"second"}> : () -> ()
  q1.r.wait (%k) : (!q1.reg<R0>) -> ()
  %l = q1.ri.loop () <{imm = #q1.label"second"}> : () -> !q1.reg<R0>
  q1..stop () : () -> ()
}) {sym_name = "hazards"} : () -> ()

// CHECK:      move 9, R0
// CHECK-NEXT: move 20, R1
// Falling through to a label: the nop stays out of the loop.
// CHECK-NEXT: nop
// CHECK-NEXT: first:
// CHECK-NEXT: wait R1
// CHECK-NEXT: loop R0, @first
// CHECK-NEXT: nop
// CHECK-NEXT: mulu32 R0, R1, R2, R3
// CHECK-NEXT: nop
// CHECK-NEXT: move R2, R0
// The loop writes what its target reads: one nop serves both ways in.
// CHECK-NEXT: second:
// CHECK-NEXT: nop
// CHECK-NEXT: wait R0
// CHECK-NEXT: loop R0, @second
// CHECK-NEXT: stop
