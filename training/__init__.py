"""Training of the network in `auto`. See README.md in this directory."""
