"""The batched graph traversals that the designs are made of."""
