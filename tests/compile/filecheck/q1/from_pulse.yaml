# RUN: qhil compile %s -o %t --emit-ir && cat %t/ir/0[34]-* | filecheck %s

# The shots and the even sweep each become a loop, and the inner one carries the gain.

qhil: 1
bench: ../../../../configs/benches/transmon.yaml
sweep:
  amp: {from: 0, to: 0.5, points: 9}
shots: 100
sequence:
  - wait: 1 us
  - pulse: {channel: q0.drive, duration: 40 ns, amplitude: amp, frequency: 5.12 GHz, shape: gaussian}

# CHECK:      pulse.shot(axes = [amp: 9 points], duration = 1.04 us) {
# CHECK-NEXT:   pulse.play(channel = "q0.drive", start = 1 us, duration = 40 ns, amplitude = 0.0625 * index(amp), frequency = 5.12 GHz, envelope = gaussian, {{.*}})
# CHECK-NEXT: }
# CHECK-NEXT: "q1_sequence.sequence"() <{waveforms = [], weights = [], acquisitions = []}> ({
# CHECK-NEXT:   q1.i.wait_sync () <{imm = #q1.duration_imm<4000>}> : () -> ()
# CHECK-NEXT:   q1.ii.set_awg_offs () <{imm1 = #q1.si16_imm<0>, imm2 = #q1.si16_imm<0>}> : () -> ()
# CHECK-NEXT:   %0 = q1.ir.move () <{imm = #q1.su32_imm<100>}> : () -> !q1.reg
# CHECK-NEXT:   "q1_scf.repeat"(%0) ({
# CHECK-NEXT:     %1 = q1.ir.move () <{imm = #q1.su32_imm<9>}> : () -> !q1.reg
# CHECK-NEXT:     %2 = q1.ir.move () <{imm = #q1.su32_imm<0>}> : () -> !q1.reg
# CHECK-NEXT:     %3 = "q1_scf.repeat"(%1, %2) ({
# CHECK-NEXT:     ^bb0(%4: !q1.reg):
# CHECK-NEXT:       q1..reset_ph () : () -> ()
# CHECK-NEXT:       q1.i.set_freq () <{imm = #q1.si32_imm<480000000>}> : () -> ()
# CHECK-NEXT:       q1.i.upd_param () <{imm = #q1.duration_imm<1000>}> : () -> ()
# CHECK-NEXT:       q1.rr.set_awg_gain (%4, %4) : (!q1.reg, !q1.reg) -> ()
# CHECK-NEXT:       q1.iii.play () <{imm1 = #q1.ui10_imm<0>, imm2 = #q1.ui10_imm<1>, imm3 = #q1.duration_imm<40>}> : () -> ()
# CHECK-NEXT:       %5 = q1.rir.add (%4) <{imm = #q1.su32_imm<2048>}> : (!q1.reg) -> !q1.reg
# CHECK-NEXT:       q1_scf.yield (%5) : (!q1.reg) -> ()
# CHECK-NEXT:     }) : (!q1.reg, !q1.reg) -> !q1.reg
# CHECK-NEXT:     q1_scf.yield () : () -> ()
# CHECK-NEXT:   }) : (!q1.reg) -> ()
# CHECK-NEXT:   q1.ii.set_awg_offs () <{imm1 = #q1.si16_imm<0>, imm2 = #q1.si16_imm<0>}> : () -> ()
# CHECK-NEXT:   q1.i.upd_param () <{imm = #q1.duration_imm<4>}> : () -> ()
# CHECK-NEXT:   q1..stop () : () -> ()
# CHECK-NEXT: }) {sym_name = "sequence"} : () -> ()
