"""The rows of the table, in the order of the pipeline."""

from benchmarks.rows import (
    commands,
    csr,
    embeddings,
    models,
    quantiles,
    referrals,
    studies,
    subgraphs,
    surveys,
    walks,
    waves,
)

ROWS = {
    row.name: row
    for module in (csr, waves, referrals, walks, surveys, subgraphs, embeddings, models, quantiles, studies, commands)
    for row in module.ROWS
}
