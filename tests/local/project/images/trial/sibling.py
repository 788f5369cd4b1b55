GREETING = "Hello from a sibling module."
