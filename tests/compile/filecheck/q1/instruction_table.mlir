// RUN: qhil opt %s -p rewrite-q1-for-isa1,pad-q1-hazards -t q1asm | filecheck %s

"q1_sequence.sequence"() ({
  %n = q1.ir.move () <{imm = #q1.su32_imm<9>}> : () -> !q1.reg<R0>
  q1.x.table () <{order = #q1.order<0, 1, 1, 0>}> ({
    q1.iii.play () <{imm1 = #q1.ui10_imm<0>, imm2 = #q1.ui10_imm<1>, imm3 = #q1.duration_imm<40>}> : () -> ()
    q1.i.wait () <{imm = #q1.duration_imm<8>}> : () -> ()
  }) : () -> ()
  q1.r.wait (%n) : (!q1.reg<R0>) -> ()
  q1..stop () : () -> ()
}) {sym_name = "table"} : () -> ()

// The table is gap enough between the write and the read.
// CHECK:      move 9, R0
// CHECK-NEXT: play 0, 1, 40
// CHECK-NEXT: wait 8
// CHECK-NEXT: wait 8
// CHECK-NEXT: play 0, 1, 40
// CHECK-NEXT: wait R0
// CHECK-NEXT: stop
