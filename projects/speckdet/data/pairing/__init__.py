"""Which labels belong to which image, and which part of it is labelled."""
