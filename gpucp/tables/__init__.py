"""Users' tables: ids, frames, covariates, and their join to the nodes."""
