// RUN: qhil opt %s -p linearise-q1-cf-to-q1 | filecheck %s

"q1_sequence.sequence"() <{
  waveforms = [#q1_sequence.waveform<"ramp", #q1_sequence.waveform_table_index<0>, dense<[0.0, 0.5]> : tensor<2xf32>>],
  weights = [],
  acquisitions = [#q1_sequence.acquisition<"result", #q1_sequence.acq_table_index<0>, #q1_sequence.bin_count_imm<10>>]
}> ({
  q1..reset_ph () <{comment = "start", debug_info = #q1.provenance_info<"pulse.pulse", "q0">}> : () -> ()
  q1_cf.jmp_branch ^end()
^end:
  q1..stop () : () -> ()
}) {sym_name = "tables"} : () -> ()

// CHECK:      #q1_sequence.waveform<"ramp", {{.*}} #q1_sequence.bin_count_imm<10>
// CHECK-NEXT: q1..reset_ph () <{comment = "start", debug_info = #q1.provenance_info<"pulse.pulse", "q0">}>
// CHECK-NEXT: q1..stop
