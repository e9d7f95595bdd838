"""One module or package for each source type. `registry` lists them."""
