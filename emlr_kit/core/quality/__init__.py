"""The one stage that decides whether a reading or a label is sound.

`codes` has the values that are declared to mean missing, `recognition` those that look like a
logger's fault codes, and `ranges` the limits beyond which a column's value is no reading.
`targets` says which of a history's labels to set aside, by the `gaps` between them and by the
`marks` that their inputs bear.
`live` judges one value of a stream as it comes.
`zeros` tells a dead transmitter from a stop, `checks` notices inputs that are frozen, held or at
odds with each other, and `wording` says both in the summary.
"""
