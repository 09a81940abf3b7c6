"""One multi-stream cross-attention branch: a reconstruction of TVQA's model for GQA."""

from gqa_msca.branch import Encoded, Encoder, MscaBranch, Output
from gqa_msca.config import MscaConfig, MscaError

__all__ = ["Encoded", "Encoder", "MscaBranch", "MscaConfig", "MscaError", "Output"]
