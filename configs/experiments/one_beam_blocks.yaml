# Steps that the experiments share on benches whose ion needs no repumper.
blocks:
  pump:
    do:
      - pulse: {channel: pump, duration: 20 us}
  detect:
    params: {result: counts, time: 300 us}
    do:
      - parallel:
          - pulse: {channel: cool, duration: time}
          - count: {channel: pmt, duration: time, as: result}
