"""The benchmark's sections, in the order of the table.

A section is a module of this package with one function:

    def rows(inputs: Inputs) -> Iterator[Row | Aside]
"""

SECTIONS = (
    "analysis",  # A warm worker, and its profile.
)
