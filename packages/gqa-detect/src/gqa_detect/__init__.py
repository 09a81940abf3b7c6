"""Object, attribute and relationship detectors that write GQA scene graphs."""
