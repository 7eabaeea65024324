// RUN: not qhil opt %s -p kernel-place-transfers 2>&1 | filecheck %s

// Neither channel has been off for long enough to wait for the other.

kernel.variant(starts = [0], stops = [1]) {
  kernel.retune(at = 10000, device = "dds_0", label = "d0", card = "urukul_0", span = 1256, ftw = 1000, asf = 16383, phase = 0, carrier = 0, clear = 0, free = 8000)
  kernel.retune(at = 10000, device = "dds_1", label = "d1", card = "urukul_0", span = 1256, ftw = 1000, asf = 16383, phase = 0, carrier = 0, clear = 0, free = 8000)
}

// CHECK: 'd0' would start with its old words
// CHECK-NEXT: Add `wait: 512 ns` before this step.
