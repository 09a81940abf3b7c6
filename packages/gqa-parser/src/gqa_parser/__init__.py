"""Parses English questions into GQA's programs, and answers them with the executor.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that
`ParserConfig` does not wait for torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
