OPENQASM 3;
include "stdgates.inc";
qubit q;
bit c;
for int i in [1:3] { rx(0.5) q; }
c = measure q;
