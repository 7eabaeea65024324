// RUN: not qhil opt %s 2>&1 | filecheck %s

%never = rtio.sync : !rtio.event

// CHECK: empty_sync.mlir:3:1: rtio.sync: it needs at least one event to wait for
