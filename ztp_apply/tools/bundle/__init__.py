"""`ztp-apply bundle` turns a site's manifests or Policies into the files that its installer takes."""
