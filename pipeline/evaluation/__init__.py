"""How well a model finds known lesions: counting, curves, and the report."""
