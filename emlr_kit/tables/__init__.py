"""Users' files to DataFrames: `sources` finds the cells, and `reader` gives them their meaning."""
