// RUN: qhil opt %s -p kernel-mark-bursts | filecheck %s

// Only the first loop is both too fast for the CPU and too long for a lane. Its times now count from the burst.

kernel.variant(starts = [0], stops = [1]) {
  kernel.loop(at = 5000, base = 5000, period = 200, times = 500) {
    kernel.ttl(at = 0, device = "ttl_0", label = "t0", level = 1)
    kernel.ttl(at = 100, device = "ttl_0", label = "t0", level = 0)
  }
  kernel.loop(at = 10000000, base = 10000000, period = 200, times = 20) {
    kernel.ttl(at = 0, device = "ttl_0", label = "t0", level = 1)
    kernel.ttl(at = 100, device = "ttl_0", label = "t0", level = 0)
  }
  kernel.loop(at = 20000000, base = 20000000, period = 20000, times = 500) {
    kernel.ttl(at = 0, device = "ttl_0", label = "t0", level = 1)
    kernel.ttl(at = 100, device = "ttl_0", label = "t0", level = 0)
  }
}

// CHECK: kernel.burst(at = 5000,
// CHECK-NEXT: kernel.loop(at = 0,
// CHECK-NOT: kernel.burst
// CHECK: kernel.loop(at = 10000000,
// CHECK-NOT: kernel.burst
// CHECK: kernel.loop(at = 20000000,
