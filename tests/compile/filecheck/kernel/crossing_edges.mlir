// RUN: not qhil opt %s -p kernel-order-calls 2>&1 | filecheck %s

// The second edge passes the first between points 2 and 3, so no one order serves the variant.

kernel.variant(starts = [0], stops = [5]) {
  kernel.ttl(at = 250, device = "ttl_0", label = "t0", level = 1)
  kernel.ttl(at = 100 * index(0), device = "ttl_1", label = "t1", level = 1)
}

// CHECK: the points of a variant differ in their order
// CHECK-NEXT: Split it into [(0, 3)] and [(3, 5)].
