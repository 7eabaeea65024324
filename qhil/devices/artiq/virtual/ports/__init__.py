"""The ports of the virtual core device beside that for kernels: management, the analyzer and moninj."""
