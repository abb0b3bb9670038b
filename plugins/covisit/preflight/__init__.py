"""What `covisit check` tests: local files without a JVM, and everything else through the two connections."""
