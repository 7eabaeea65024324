qhil: 1
name: artiq_suite
instruments:
  crate:
    type: artiq
    device_db: device_db.py
    unmodelled: [AD9914]  # One test times the CPU by writing to these.
channels:
  loop_out: {output: crate.loop_out}
  loop_in: {input: crate.loop_in}
  loop_in_counter: {input: crate.loop_in_counter}
  loop_clock_out: {output: crate.loop_clock_out}
  loop_clock_in: {input: crate.loop_clock_in}
simulate:
  to_the_input: {model: cable, from: loop_out, to: loop_in, delay: 5 ns}
  to_its_counter: {model: cable, from: loop_out, to: loop_in_counter, delay: 5 ns}
  from_the_clock: {model: cable, from: loop_clock_out, to: loop_clock_in, delay: 5 ns}
