// A string that is never closed is refused at once.
// RUN: not qhil opt %s 2>&1 | filecheck %s

%a = quantum.custom "RX(%angle) %b : !quantum.bit and enough more text on this line to stall a lexer that backtracks

// CHECK: open_string.mlir:4:21: this string does not end on its line
