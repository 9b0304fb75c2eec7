"""Appends to a table of trades, or queries one. Arguments: append FILTER OUTPUT, or select FILTER"""

import sys

import pandas

import inputs

action, filter_ = sys.argv[1:3]
if action == "append":
    inputs.write_ticks(sys.argv[3], filter_)
else:
    with pandas.HDFStore(f"ticks_{filter_}.h5", "r") as store:
        print(sum(int(store.select("t", f"sym=={symbol} & price>99")["size"].sum()) for symbol in range(3)))
