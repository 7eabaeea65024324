// RUN: qhil opt %s -p kernel-place-transfers | filecheck %s

// Two retunes share a bus: the one with less room takes the later slot. Two DAC levels share one load.

kernel.variant(starts = [0], stops = [1]) {
  kernel.retune(at = 10000, device = "dds_0", label = "d0", card = "urukul_0", span = 1256, ftw = 1000, asf = 16383, phase = 0, carrier = 0, clear = 0, free = 8000)
  kernel.retune(at = 10000, device = "dds_1", label = "d1", card = "urukul_0", span = 1256, ftw = 1000, asf = 16383, phase = 0, carrier = 0, clear = 0)
  kernel.dac_write(at = 20000, device = "zotino_0", label = "dac0", card = "zotino_0", span = 808, index = 0, code = 40000)
  kernel.dac_write(at = 20000, device = "zotino_0", label = "dac1", card = "zotino_0", span = 808, index = 1, code = 40000)
}

// CHECK: kernel.retune(at = 8744,{{.*}}"dds_0"
// CHECK-NEXT: kernel.retune(at = 7488,{{.*}}"dds_1"
// CHECK-NEXT: kernel.dac_write(at = 16884,
// CHECK-NEXT: kernel.dac_write(at = 17692,
// CHECK-NEXT: kernel.dac_load(at = 20000,
