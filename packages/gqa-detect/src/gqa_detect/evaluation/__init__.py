"""Scores of predicted scene graphs against true ones.

- Object mAP@50 is from pycocotools, over the names in the true graphs. Detectors are scored from
  `min_score` up.
- Box recall is the share of true boxes that a predicted box overlaps at IoU 0.5, with any name.
- Top-1 names on true boxes is the accuracy of the name, given the true box. With `regions`, only
  objects that a region overlaps at 0.5 count, read through that region. Its prior is the commonest
  name. Top-1 names in the graphs is over the predicted objects that overlap a true one at 0.5.
- Attribute mAP is over the same true boxes. The heads and the prior, P(attribute | name), both get
  the true names.
- R@K is the share of true triples among an image's best K, with one predicate for each pair. It
  averages over images, and mR@K also over predicates. All three labels and both boxes (IoU 0.5)
  must match. PredCls gets true boxes and names, SGCls gets boxes, and SGDet gets nothing. No task
  gets the true pairs.
- "Prior + box rule" is a PredCls baseline: GQA's left/right rule first, then each pair's commonest
  other predicate. The boosted prior also uses `rare_boost`.
"""
