"""What users call: a file for each family, with its functions and their modules.

Modules get pickled, so an attribute that is added later needs a default on its class. TorchScript
sees such a default only if `__constants__` names it, and it knows no `**`, so each `forward` spells
out its arguments.
"""
