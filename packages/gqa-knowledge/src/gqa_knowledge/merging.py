"""Joins the knowledge of several splits."""

from collections.abc import Sequence

import numpy as np

from gqa_knowledge.errors import KnowledgeError
from gqa_knowledge.streams import STREAMS, Knowledge, Stream, offsets_of, sort_strings


def merge(parts: Sequence[Knowledge]) -> Knowledge:
    """One table over the images of all parts, in order. An image's first part wins.

    `meta` keeps the entries on which all parts agree, and lists each part's own under "parts".
    """
    if not parts:
        raise KnowledgeError("there is no knowledge to merge")
    if len(sources := sorted({part.source for part in parts})) > 1:
        # The result could carry only one name, and a score would be credited to the wrong setting.
        raise KnowledgeError(f"cannot merge knowledge of different sources: {', '.join(sources)}")

    labels, positions = sort_strings([label for part in parts for label in part.labels])
    relabel = np.split(positions, np.cumsum([len(part.labels) for part in parts]))
    image_ids: dict[str, None] = {}
    fresh = []
    for part in parts:
        fresh.append(np.array([image_id not in image_ids for image_id in part.image_ids], bool))
        image_ids |= dict.fromkeys(part.image_ids)

    streams = {}
    for name in STREAMS:
        tables = [part.streams[name] for part in parts]
        if len({(t.labels.shape[1], t.objects.shape[1], *t.columns) for t in tables}) > 1:
            raise KnowledgeError(f"cannot merge {name} streams whose rows differ in shape")
        counts, pieces = [], []
        for table, images, new_label in zip(tables, fresh, relabel[:-1], strict=True):
            rows = slice(None) if images.all() else np.repeat(images, table.counts)
            counts.append(table.counts[images])
            pieces.append({column: values[rows] for column, values in table.columns.items()})
            pieces[-1]["labels"] = new_label[pieces[-1]["labels"]]
        columns = {column: np.concatenate([p[column] for p in pieces]) for column in pieces[0]}
        streams[name] = Stream(offsets_of(np.concatenate(counts)), **columns)

    meta = {
        key: value
        for key, value in parts[0].meta.items()
        if all(key in part.meta and part.meta[key] == value for part in parts)
    }
    meta["parts"] = [part.meta for part in parts]
    return Knowledge(sources[0], list(image_ids), labels, streams, meta)
