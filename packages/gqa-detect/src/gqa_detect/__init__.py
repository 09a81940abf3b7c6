"""Object, attribute and relationship detectors that write GQA scene graphs.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that `--help`
does not wait for torch.

Each folder imports only those before it: `data`, `modeling`, `evaluation`, `engine`, `faster_rcnn`,
`simulation`, `pretrained` and `sources`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
