// RUN: qhil opt %s -p allocate-q1-registers | filecheck %s --check-prefix ALLOCATED
// RUN: qhil opt %s -p allocate-q1-registers,lower-q1-scf-to-q1-cf | filecheck %s --check-prefix GRAPH
// RUN: qhil opt %s -p allocate-q1-registers,lower-q1-scf-to-q1-cf,linearise-q1-cf-to-q1 -t q1asm | filecheck %s
// RUN: not qhil opt %s -p lower-q1-scf-to-q1-cf 2>&1 | filecheck %s --check-prefix EARLY

// The count is needed after the loop, so the loop gets a copy. The two carried values swap in each turn.
"q1_sequence.sequence"() ({
  %count = q1.ir.not () <{imm = #q1.su32_imm<-9>}> : () -> !q1.reg
  %a = q1.ir.move () <{imm = #q1.su32_imm<100>}> : () -> !q1.reg
  %b = q1.ir.move () <{imm = #q1.su32_imm<200>}> : () -> !q1.reg
  %last:2 = "q1_scf.repeat"(%count, %a, %b) ({
  ^body(%x : !q1.reg, %y : !q1.reg):
    "q1_scf.if"(%x) <{predicate = #q1_cf<binary_predicate ult>, imm = #q1.su32_imm<150>}> ({
      q1.r.wait (%y) : (!q1.reg) -> ()
      q1_scf.yield () : () -> ()
    }, {
      q1_scf.yield () : () -> ()
    }) : (!q1.reg) -> ()
    q1_scf.yield (%y, %x) : (!q1.reg, !q1.reg) -> ()
  }) : (!q1.reg, !q1.reg, !q1.reg) -> (!q1.reg, !q1.reg)
  q1.r.wait (%count) : (!q1.reg) -> ()
  q1..stop () : () -> ()
}) {sym_name = "swap"} : () -> ()

// ALLOCATED:      q1.rr.move (%count) : (!q1.reg<R0>) -> !q1.reg<R3>
// ALLOCATED-NEXT: "q1_scf.repeat"
// ALLOCATED-NEXT: (%x: !q1.reg<R1>, %y: !q1.reg<R2>):
// ALLOCATED:      q1.rr.move (%y) : (!q1.reg<R2>) -> !q1.reg<R4>
// ALLOCATED-NEXT: q1.rr.move (%x) : (!q1.reg<R1>) -> !q1.reg<R2>
// ALLOCATED-NEXT: : (!q1.reg<R4>) -> !q1.reg<R1>
// ALLOCATED-NEXT: q1_scf.yield {{.*}} : (!q1.reg<R1>, !q1.reg<R2>) -> ()

// GRAPH-NOT: q1_scf
// GRAPH:     q1_cf.unary_predicate_branch eqz %{{.*}} : !q1.reg<R3>, ^[[EXIT:[a-z0-9]+]](%a : !q1.reg<R1>, %b : !q1.reg<R2>), ^body(
// GRAPH:     q1_cf.immediate_predicate_branch uge %x : !q1.reg<R1>, #q1.su32_imm<150>
// GRAPH:     q1_cf.loop_branch %{{.*}} : !q1.reg<R3>, ^body({{.*}}), ^[[EXIT]](
// GRAPH-NOT: q1_scf

// CHECK:      move R0, R3
// CHECK-NEXT: test R3, R3
// CHECK-NEXT: jz @bb5
// CHECK-NEXT: bb1:
// CHECK-NEXT: cmp R1, 150
// CHECK-NEXT: jae @bb3
// CHECK-NEXT: wait R2
// CHECK-NEXT: bb3:
// CHECK-NEXT: move R2, R4
// CHECK-NEXT: move R1, R2
// CHECK-NEXT: move R4, R1
// CHECK-NEXT: loop R3, @bb1
// CHECK-NEXT: bb5:
// CHECK-NEXT: wait R0
// CHECK-NEXT: stop

// EARLY: structured.mlir:{{[0-9]+}}:{{[0-9]+}}: a value has no register yet
// EARLY-NEXT: Run allocate-q1-registers first
