"""`--state`: runs that go on from each other. docs/lakes.md has the rules and the format.

`runs` leads. `ledger` knows the files that were read, `waiting` the immature events, and `carry`
what else a run takes over. `saved` is the format, and `commit` keeps state and output in agreement.
"""
