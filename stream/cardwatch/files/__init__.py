"""The file runtime: readers, writers, the in-process runner and the reports."""
