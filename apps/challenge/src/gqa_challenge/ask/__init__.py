"""One question about one photo, scene graph or image of a data folder."""

from gqa_challenge.ask.asker import Asker
from gqa_challenge.ask.gallery import Gallery
from gqa_challenge.ask.picture import draw_attention
from gqa_challenge.ask.reply import Answer, Branch, Reply, Row
from gqa_challenge.ask.scene import Scene

__all__ = ["Answer", "Asker", "Branch", "Gallery", "Reply", "Row", "Scene", "draw_attention"]
