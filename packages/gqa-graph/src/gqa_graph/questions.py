"""Checks that a batch of questions fits the words and images it points at."""

import torch
from torch import Tensor

from gqa_graph.config import GraphError
from gqa_graph.graphs import check_range


def question_images(
    ids: Tensor, mask: Tensor, image: Tensor | None, words: int, images: int
) -> Tensor:
    """Each question's image. With `image` None, question b is about image b."""
    if ids.dtype != torch.int64 or ids.ndim != 2 or not ids.numel():
        raise GraphError(
            "ids must be int64 (questions, words) and not empty, "
            f"not {ids.dtype} {tuple(ids.shape)}"
        )
    if mask.dtype != torch.bool or mask.shape != ids.shape:
        raise GraphError(
            f"word_mask must be bool {tuple(ids.shape)}, not {mask.dtype} {tuple(mask.shape)}"
        )
    check_range("ids", "word", ids * mask, words)
    if image is None:
        if images != len(ids):
            raise GraphError(f"{len(ids)} questions about {images} images: pass `image`")
        return torch.arange(images, device=ids.device)
    if image.shape != (len(ids),):
        raise GraphError(f"image must be ({len(ids)},), not {tuple(image.shape)}")
    check_range("image", "image", image, images)
    return image.long()
