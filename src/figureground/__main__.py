"""The entry point of `python -m figureground`."""

from figureground._cli import main

main()
