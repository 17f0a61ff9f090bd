"""The shared tree core: node storage, leaf statistics, split search and leaf prediction.

Its kernel functions share these parameters. `pool` is one tree's memory, and `scratch` its temporary array; layout.py
describes both. `node` is a record in the pool, and `offset` the word index of one. `numbers` and `codes` are one row's
numeric and nominal features, and `row` is a `StagedRow`, which holds them with the row's label and weight.
"""
