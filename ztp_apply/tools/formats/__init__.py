"""The forms that the commands write and read back: a bundle's files, its Job, and the ManifestWork."""
