"""The RPN and the box head."""
