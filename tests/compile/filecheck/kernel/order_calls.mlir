// RUN: qhil opt %s -p kernel-order-calls | filecheck %s

// A falling edge goes first at one instant, and an edge during an `if` is copied into both its arms.

kernel.variant(starts = [0], stops = [1]) {
  kernel.ttl(at = 100, device = "ttl_1", label = "t1", level = 1)
  kernel.ttl(at = 0, device = "ttl_0", label = "t0", level = 1)
  kernel.ttl(at = 100, device = "ttl_0", label = "t0", level = 0)
  kernel.if(at = 150, condition = "0" >= 7) {
    kernel.ttl(at = 200, device = "ttl_2", label = "t2", level = 1)
    kernel.ttl(at = 400, device = "ttl_2", label = "t2", level = 0)
  } {
  }
  kernel.ttl(at = 300, device = "ttl_1", label = "t1", level = 0)
}

// CHECK: kernel.ttl(at = 0,{{.*}}"ttl_0"
// CHECK-NEXT: kernel.ttl(at = 100,{{.*}}"ttl_0"
// CHECK-NEXT: kernel.ttl(at = 100,{{.*}}"ttl_1"
// CHECK-NEXT: kernel.if(at = 200,
// CHECK-NEXT: kernel.ttl(at = 200,{{.*}}"ttl_2"
// CHECK-NEXT: kernel.ttl(at = 300,{{.*}}"ttl_1"
// CHECK-NEXT: kernel.ttl(at = 400,{{.*}}"ttl_2"
// CHECK-NEXT: } {
// CHECK-NEXT: kernel.ttl(at = 300,{{.*}}"ttl_1"
// CHECK-NEXT: }
// CHECK-NEXT: }
