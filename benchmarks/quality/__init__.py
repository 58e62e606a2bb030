"""How tight and how well covered the default's intervals and sets are, beside its peers' at equal labels."""
