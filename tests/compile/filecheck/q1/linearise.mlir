// RUN: qhil opt %s -p linearise-q1-cf-to-q1 -t q1asm | filecheck %s

// The halting block goes to the end, so the `else` edge needs a jump. A loop's exit need not be the next block.
"q1_sequence.sequence"() ({
  %n = q1.ir.not () <{imm = #q1.su32_imm<-4>}> : () -> !q1.reg<R0>
  q1_cf.unary_predicate_branch nez %n : !q1.reg<R0>, ^body(%n : !q1.reg<R0>), ^end()
^end:
  q1.i.wait () <{imm = #q1.duration_imm<8>}> : () -> ()
  q1..stop () : () -> ()
^body(%left : !q1.reg<R0>):
  q1.i.wait () <{imm = #q1.duration_imm<100>}> : () -> ()
  q1_cf.loop_branch %left : !q1.reg<R0>, ^body(%left : !q1.reg<R0>), ^end()
}) {sym_name = "halt_in_the_middle"} : () -> ()

// CHECK-LABEL: # "halt_in_the_middle"
// CHECK:      test R0, R0
// CHECK-NEXT: jnz @bb2
// CHECK-NEXT: jmp @bb1
// CHECK-NEXT: bb2:
// CHECK-NEXT: wait 100
// CHECK-NEXT: loop R0, @bb2
// CHECK-NEXT: bb1:
// CHECK-NEXT: wait 8
// CHECK-NEXT: stop

// The loop counts down a block argument, which is the register of the constant that is tested afterwards.
"q1_sequence.sequence"() ({
  %n = q1.ir.move () <{imm = #q1.su32_imm<3>}> : () -> !q1.reg<R0>
  q1_cf.jmp_branch ^body(%n : !q1.reg<R0>)
^body(%left : !q1.reg<R0>):
  q1_cf.loop_branch %left : !q1.reg<R0>, ^body(%left : !q1.reg<R0>), ^after()
^after:
  q1_cf.unary_predicate_branch eqz %n : !q1.reg<R0>, ^end(), ^more()
^more:
  q1.i.wait () <{imm = #q1.duration_imm<200>}> : () -> ()
  q1_cf.jmp_branch ^end()
^end:
  q1..stop () : () -> ()
}) {sym_name = "counter_by_another_name"} : () -> ()

// CHECK-LABEL: # "counter_by_another_name"
// CHECK:      loop R0, @bb1
// CHECK-NEXT: test R0, R0
// CHECK-NEXT: jz @bb4

// Labels that are in use are kept clear of, and `_start` is renamed, as q1simulator skips jumps to it.
"q1_sequence.sequence"() ({
  %n = q1.ir.move () <{imm = #q1.su32_imm<3>}> : () -> !q1.reg<R0>
  q1.i.jmp () <{imm = #q1.label"_start"}> : () -> ()
  q1.x.label () <{reference = #q1.label"bb1"}> : () -> ()
  q1..nop () : () -> ()
  q1.x.label () <{reference = #q1.label"_start"}> : () -> ()
  q1_cf.jmp_branch ^body()
^body:
  q1_cf.loop_branch %n : !q1.reg<R0>, ^body(), ^end()
^end:
  q1..stop () : () -> ()
}) {sym_name = "labels"} : () -> ()

// CHECK-LABEL: # "labels"
// CHECK:      jmp @label0
// CHECK-NEXT: nop
// CHECK-NEXT: label0:
// CHECK-NEXT: bb1_:
// CHECK-NEXT: loop R0, @bb1_
