"""Results in the forms that people download. The rendering runs in the helper pool."""
