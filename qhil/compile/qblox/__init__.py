"""The Qblox back end. For each sequencer, a shot goes through these modules in order.

`timeline` picks its ops, `events` and `feedback` space them as the sequencer needs, `encoding` turns them into
instructions, `sweep_loops` and `shot_loop` put loops around them, `queue_budget` shows that the classical core keeps
up, and `lowering` builds the `q1` dialects. `search` tries again when one of these fails, and the planner calls
`compiler`.
"""
