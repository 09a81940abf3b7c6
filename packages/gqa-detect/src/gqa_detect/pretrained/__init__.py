"""Objects from photos with frozen public models. Importing this needs no transformers."""
