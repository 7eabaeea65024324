"""The built-in device models. `model: ion_chain` is the class `IonChain` of the module `ion_chain`, and so on."""
