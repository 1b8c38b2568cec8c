"""What the lab plays in place of OpenShift: the install, OLM, a webhook and whole sites."""
