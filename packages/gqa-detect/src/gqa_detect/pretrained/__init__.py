"""Objects from photos with frozen public models. Importing this needs no transformers.

- Without heads, DETR's boxes are joined by the connected regions of each name in SigLIP's patch
  map, and by the usual places of parts, such as a shirt on a man.
- A region's vector is the mean of the patch tokens under its box, through SigLIP's pooling head.
  That head's own attention is not used, because it seeks the photo's main subject.
- A name's logit compares that vector with the name's text vector. It also reads the surroundings,
  DETR's class, and a prior from the box's shape and neighbours. An attribute's logit has a prior
  for the object's name.
- One head estimates whether a box holds an annotated object. A second lowers the scores of
  duplicates.
"""
