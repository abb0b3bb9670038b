"""The Spark steps and their kernels. This is the only package that Spark's workers receive."""
