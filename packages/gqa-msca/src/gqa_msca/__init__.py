"""One multi-stream cross-attention branch: a reconstruction of TVQA's model for GQA."""

from gqa_msca.branch import Encoded, Encoder, MscaBranch, Output
from gqa_msca.config import MscaConfig, MscaError
from gqa_msca.recurrent import ContextEncoder

__all__ = [
    "ContextEncoder",
    "Encoded",
    "Encoder",
    "MscaBranch",
    "MscaConfig",
    "MscaError",
    "Output",
]
