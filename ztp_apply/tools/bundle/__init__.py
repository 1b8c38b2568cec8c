"""`ztp-apply bundle`: from a site's manifests or Policies to the files that its installer takes."""
