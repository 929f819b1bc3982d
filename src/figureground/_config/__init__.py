"""The default, range and description of each setting and option.

Only `method` imports NumPy at module level. The command line imports the other modules for
`--help`, which should not wait for NumPy.
"""
