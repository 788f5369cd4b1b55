raise ImportError("A module of lib/ has shadowed the standard library.")
