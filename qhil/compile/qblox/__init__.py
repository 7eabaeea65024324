"""The Qblox back end. `allocation` gives out the sequencers, and for each a shot goes through these parts in order.

`timing` picks its ops and spaces them as the sequencer needs, `encoding` turns them into instructions, `sweep_loops`
and `shot_loop` put loops around them, `queue_budget` shows that the classical core keeps up, and `lowering` builds the
`q1` dialects. `search` tries again when one of these fails, and the planner calls `compiler`.
"""
