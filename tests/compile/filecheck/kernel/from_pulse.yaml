# RUN: qhil compile %s -o %t --emit-ir && cat %t/ir/0[34]-* | filecheck %s

# A pulse becomes two edges, after a retune if it is on a DDS. A count becomes a gate and a read.

qhil: 1
bench: ../../../../configs/benches/ion.yaml
sweep:
  t: {from: 2 us, to: 6 us, points: 3}
sequence:
  - pulse: {channel: pump, duration: 20 us}
  - pulse: {channel: probe, duration: t, amplitude: 0.5, frequency: 250 MHz}
  - count: {channel: pmt, duration: 100 us, as: counts}

# CHECK:      pulse.shot(axes = [t: 3 points], duration = 122 us + 2 us * index(t)) {
# CHECK-NEXT:   pulse.play(channel = "pump", start = 0 ns, duration = 20 us, amplitude = 1, {{.*}})
# CHECK-NEXT:   pulse.play(channel = "probe", start = 20 us, duration = 2 us + 2 us * index(t), amplitude = 0.5, frequency = 250 MHz, {{.*}})
# CHECK-NEXT:   pulse.count(channel = "pmt", start = 22 us + 2 us * index(t), duration = 100 us, window = "counts", {{.*}})
# CHECK-NEXT: }
# CHECK-NEXT: kernel.variant(starts = [0], stops = [3]) {
# CHECK-NEXT:   kernel.ttl(at = 0, device = "ttl_0", level = 1, label = "pump", {{.*}})
# CHECK-NEXT:   kernel.ttl(at = 20000, device = "ttl_0", level = 0, label = "pump", {{.*}})
# CHECK-NEXT:   kernel.retune(at = 19904, device = "dds_0", carrier = 0, ftw = 1073741824, asf = 8192, phase = 0, span = 2664, clear = 1, card = "urukul_0", label = "probe", {{.*}})
# CHECK-NEXT:   kernel.ttl(at = 20000, device = "dds_0_switch", level = 1, label = "probe", {{.*}})
# CHECK-NEXT:   kernel.ttl(at = 22000 + 2000 * index(0), device = "dds_0_switch", level = 0, label = "probe", {{.*}})
# CHECK-NEXT:   kernel.counter_gate(at = 22000 + 2000 * index(0), device = "counter_0", level = 1, label = "pmt", {{.*}})
# CHECK-NEXT:   kernel.counter_gate(at = 122000 + 2000 * index(0), device = "counter_0", level = 0, label = "pmt", {{.*}})
# CHECK-NEXT:   kernel.read_counter(at = 122000 + 2000 * index(0), device = "counter_0", word = 0, label = "pmt", {{.*}})
# CHECK-NEXT: }
