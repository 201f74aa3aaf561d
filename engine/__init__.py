"""Arrays in, arrays out: the basis, the models and the matching kernels."""
