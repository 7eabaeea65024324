// RUN: qhil opt %s -p kernel-delay-reads | filecheck %s

// The count that the `if` tests is read just before it, and the other at the end.

kernel.variant(starts = [0], stops = [1]) {
  kernel.read_counter(at = 100, device = "counter_0", label = "pmt0", word = 0)
  kernel.read_counter(at = 100, device = "counter_1", label = "pmt1", word = 1)
  kernel.ttl(at = 200, device = "ttl_0", label = "t0", level = 1)
  kernel.if(at = 9000, condition = "0" >= 7) {
    kernel.ttl(at = 9000, device = "ttl_1", label = "t1", level = 1)
  } {
  }
  kernel.ttl(at = 20000, device = "ttl_0", label = "t0", level = 0)
}

// CHECK: kernel.ttl(at = 200,
// CHECK-NEXT: kernel.read_counter({{.*}}"counter_0"
// CHECK-NEXT: kernel.if(
// CHECK: kernel.ttl(at = 20000,
// CHECK-NEXT: kernel.read_counter({{.*}}"counter_1"
// CHECK-NEXT: }
