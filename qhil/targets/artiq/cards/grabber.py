"""The Grabber: a camera's interface, which sums the pixels of each region of interest in every frame."""

from qhil.targets.artiq.card import CardFacts

CARD = CardFacts({"Grabber": "grabber"}, None, only_simulated=("Grabber",))
