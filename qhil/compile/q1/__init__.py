"""From structured Q1 programs to Q1ASM."""
