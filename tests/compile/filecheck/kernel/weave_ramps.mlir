// RUN: qhil opt %s -p kernel-weave-ramps | filecheck %s

// Two ramps share a loop. The quicker one has two steps in each turn, and one left over.

kernel.variant(starts = [], stops = []) {
  kernel.loop(at = 10000, base = 10000, period = 10000, times = 19, axis = 0, steps_before = 1) {
    kernel.dac_write(at = 0, device = "zotino_0", label = "x", card = "zotino_0", span = 808, index = 0, code = 7)
  }
  kernel.loop(at = 20000, base = 20000, period = 20000, times = 9, axis = 0, steps_before = 1) {
    kernel.dac_write(at = 0, device = "zotino_0", label = "y", card = "zotino_0", span = 808, index = 1, code = 7)
  }
}

// CHECK:      kernel.loop(at = 10000, base = 10000, period = 20000, times = 9,
// CHECK-NEXT:   kernel.dac_write(at = 0, {{.*}}"x"
// CHECK-NEXT:   kernel.dac_write(at = 10000, {{.*}}"x"
// CHECK-NEXT:   kernel.dac_write(at = 10000, {{.*}}"y"
// CHECK-NEXT: }
// CHECK-NEXT: kernel.dac_write(at = 190000, {{.*}}"x"
