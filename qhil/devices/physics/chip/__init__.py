"""The physics of transmons: their keys, and the compiled loop that follows a chip shot by shot."""
