"""What ACM and TALM would do with a Policy. Pure."""
