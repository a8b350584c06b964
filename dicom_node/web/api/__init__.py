"""The JSON API. The console's pages make every change through it."""
