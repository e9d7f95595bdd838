"""The running operator: it watches objects, applies what they render to, and reports how that went."""
