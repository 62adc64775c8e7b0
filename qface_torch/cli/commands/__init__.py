"""The commands of ``qface``. Each module's ``register`` adds its own to the parser.

A command is a function from the parsed arguments to its exit status. Every module is imported at
each start, so whatever is slow to import waits until its command runs.
"""
