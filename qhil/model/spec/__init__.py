"""An experiment and a bench as the user wrote them."""
