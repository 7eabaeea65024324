# An ion cooled and read out by ARTIQ, and driven by microwaves from a Cluster.
qhil: 1
name: mixed

instruments:
  kasli: {type: artiq, device_db: ../../device_db/kasli.py}
  cluster: {type: qblox, address: cluster.invalid, modules: {4: QCM-RF}}

links:
  - {from: kasli.ttl7, to: cluster.trigger_in, latency: 250 ns, jitter: 28 ns}

channels:
  cool: {output: kasli.urukul0_ch0, frequency: 200 MHz, attenuation: 12 dB, idle: enabled}
  pump: {output: kasli.ttl4}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}
  microwave: {output: cluster.4.out0, lo: 3.1 GHz}

runners:
  ci: {kasli: sim, cluster: dummy}

simulate:
  ion:
    model: ion
    drive: microwave
    reset: pump
    detect: cool
    counter: pmt
    frequency: 3.2 GHz
    rabi_rate: 2 MHz
    bright: 100 kHz
    dark: 1 kHz
    fluorescence: {frequency: 200 MHz, linewidth: 20 MHz}
    pumping: {time: 1 us}
