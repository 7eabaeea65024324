"""What a lab needs to write its own pulse shapes, fit models and device models.

A lab names its own as `package.module:name` wherever a built-in's name can stand. A shape or a fit model is a plain
function, and needs nothing from here.
"""

__all__: list[str] = []
