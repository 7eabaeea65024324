"""From the `pulse` dialect to kernel ops, in the order of the steps, for the points of one `SweepRegion`.

Ops on an SPI bus get their times afterwards, from `buses`.
"""
