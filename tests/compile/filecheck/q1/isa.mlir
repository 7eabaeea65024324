// RUN: qhil opt %s -p rewrite-q1-for-isa1 -t q1asm | filecheck %s --check-prefix ONE
// RUN: qhil opt %s -p rewrite-q1-for-isa2 -t q1asm | filecheck %s --check-prefix TWO

"q1_sequence.sequence"() ({
  %a = q1.ir.move () <{imm = #q1.su32_imm<-5>}> : () -> !q1.reg<R0>
  q1.x.label () <{reference = #q1.label"top"}> : () -> ()
  %b = q1.rir.asr (%a) <{imm = #q1.ui32_imm<4>}> : (!q1.reg<R0>) -> !q1.reg<R1>
  q1.ir.cmp (%b) <{imm = #q1.su32_imm<-1>}> : (!q1.reg<R1>) -> ()
  q1.i.jl () <{imm = #q1.label"top"}> : () -> ()
  q1.i.jz () <{imm = #q1.label"top"}> : () -> ()
  q1.ri.test (%b) <{imm = #q1.su32_imm<6>}> : (!q1.reg<R1>) -> ()
  q1.i.jnz () <{imm = #q1.label"top"}> : () -> ()
  q1.rii.jlt (%b) <{imm1 = #q1.ui32_imm<7>, imm2 = #q1.label"top"}> : (!q1.reg<R1>) -> ()
  q1.irrri.acquire_weighted (%a, %b, %b) <{imm1 = #q1.ui5_imm<0>, imm2 = #q1.duration_imm<4>}> : (!q1.reg<R0>, !q1.reg<R1>, !q1.reg<R1>) -> ()
  q1.irrri.acquire_weighed (%a, %b, %b) <{imm1 = #q1.ui5_imm<1>, imm2 = #q1.duration_imm<4>}> : (!q1.reg<R0>, !q1.reg<R1>, !q1.reg<R1>) -> ()
  %c = q1.ri.loop () <{imm = #q1.label"top"}> : () -> !q1.reg<R0>
  q1.i.stop () <{imm = #q1.si32_imm<0>}> : () -> ()
}) {sym_name = "both"} : () -> ()

// ONE:      move 4294967291, R0
// ONE-NEXT: top:
// ONE-NEXT: xor R0, 2147483648, R1
// ONE-NEXT: asr R1, 4, R1
// ONE-NEXT: sub R1, 134217728, R1
// ONE-NEXT: xor R1, 2147483648, R63
// ONE-NEXT: jge R63, 2147483648, @top
// ONE-NEXT: xor R1, 4294967295, R63
// ONE-NEXT: jlt R63, 1, @top
// ONE-NEXT: and R1, 6, R63
// ONE-NEXT: jge R63, 1, @top
// ONE-NEXT: jlt R1, 7, @top
// ONE-NEXT: acquire_weighed 0, R0, R1, R1, 4
// ONE-NEXT: acquire_weighed 1, R0, R1, R1, 4
// ONE-NEXT: loop R0, @top
// ONE-NEXT: stop
// ONE-NOT:  0

// TWO:      cmp R1, 7
// TWO-NEXT: jb @top
// TWO-NEXT: acquire_weighted 0, R0, R1, R1, 4
// TWO-NEXT: acquire_weighted 1, R0, R1, R1, 4
// TWO-NEXT: sub R0, 1, R0
// TWO-NEXT: jnz @top
// TWO-NEXT: stop 0
