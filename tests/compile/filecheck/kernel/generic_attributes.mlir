// RUN: qhil opt %s | filecheck %s

// An attribute may be given in MLIR's generic form, which is all that qhil's first release read.

kernel.variant(starts = [0], stops = [5]) {
  kernel.if(at = 9000, condition = #pulse.condition<"[\">=\",\"0\",\"7\"]">) {
    kernel.ttl(at = #pulse.value<"[\"1/2\",[5],[\"100\"],null]">, device = "ttl_1", label = "t1", level = 1,
               origin = #pulse.origin<"{\"file\":\"a.yaml\",\"line\":3,\"column\":0}">)
  } {
  }
}

// CHECK:      kernel.if(at = 9000, condition = "0" >= 7) {
// CHECK-NEXT:   kernel.ttl(at = 0.5 + 100 * index(0), device = "ttl_1", label = "t1", level = 1, origin = "a.yaml":3)
