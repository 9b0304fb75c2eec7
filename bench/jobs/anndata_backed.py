"""Draws random batches of cells from a file that stays on disk, as for training a model. Arguments: FILTER"""

import sys

import anndata
import numpy as np

cells = anndata.read_h5ad(f"cells_{sys.argv[1]}.h5ad", backed="r")
random = np.random.default_rng(0)
print(sum(cells.X[np.sort(random.choice(cells.n_obs, 128, replace=False))].sum() for _ in range(10)))
