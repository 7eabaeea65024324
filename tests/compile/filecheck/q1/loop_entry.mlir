// RUN: qhil opt %s -p lower-q1-scf-to-q1-cf | filecheck %s

// A loop needs no test for zero only where its register surely holds another number.
"q1_sequence.sequence"() ({
  %twice = q1.ir.move () <{imm = #q1.su32_imm<2>}> : () -> !q1.reg<R0>
  %used_up = q1.ir.move () <{imm = #q1.su32_imm<3>}> : () -> !q1.reg<R1>
  "q1_scf.repeat"(%twice) ({
    "q1_scf.repeat"(%used_up) ({
      q1_scf.yield () : () -> ()
    }) : (!q1.reg<R1>) -> ()
    q1_scf.yield () : () -> ()
  }) : (!q1.reg<R0>) -> ()
  %never = q1.ir.move () <{imm = #q1.su32_imm<0>}> : () -> !q1.reg<R2>
  "q1_scf.repeat"(%never) ({
    q1_scf.yield () : () -> ()
  }) : (!q1.reg<R2>) -> ()
  %overwritten = q1.ir.move () <{imm = #q1.su32_imm<5>}> : () -> !q1.reg<R3>
  %other = q1.rr.move (%never) : (!q1.reg<R2>) -> !q1.reg<R3>
  "q1_scf.repeat"(%overwritten) ({
    q1_scf.yield () : () -> ()
  }) : (!q1.reg<R3>) -> ()
  q1..stop () : () -> ()
}) {sym_name = "entries"} : () -> ()

// CHECK-NOT: eqz
// CHECK:     q1_cf.jmp_branch ^{{.*}}(%twice
// CHECK:     q1_cf.unary_predicate_branch eqz %used_up
// CHECK:     q1_cf.unary_predicate_branch eqz %never
// CHECK:     q1_cf.unary_predicate_branch eqz %overwritten
