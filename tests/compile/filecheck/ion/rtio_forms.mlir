// A channel's id may be left out, and a kernel may call the host.
// RUN: qhil opt %s | filecheck %s

func.func @kernel(%count: i64) {
  %any = rtio.channel : !rtio.channel<"dds">
  %on_one = rtio.channel : !rtio.channel<"dds", [2]>
  rtio.rpc @store async (%count : i64)
  %next = rtio.rpc @fetch rpc_id(3) -> i64
  return
}

// CHECK:      !rtio.channel<"dds", ?>
// CHECK-NEXT: !rtio.channel<"dds", [2 : i64], ?>
// CHECK-NEXT: rtio.rpc @store async{{ ?}}(%count : i64)
// CHECK-NEXT: rtio.rpc @fetch rpc_id(3) -> i64
