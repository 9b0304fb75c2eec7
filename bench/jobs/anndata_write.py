"""Loads single-cell data, and saves it compressed. Arguments: FILTER OUTPUT"""

import sys

import anndata

filter_, output = sys.argv[1:]
anndata.read_h5ad("cells_none.h5ad").write_h5ad(output, compression=filter_)
