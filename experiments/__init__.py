"""The experiments of both papers. `python -m experiments --help` lists them."""
