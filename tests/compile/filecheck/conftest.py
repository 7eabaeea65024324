# These experiments are inputs to the compiler, which qhil's pytest plugin would also run.
collect_ignore_glob = ["*.yaml"]
