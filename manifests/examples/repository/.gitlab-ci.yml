# Fails a merge request whose bundles are out of date, or whose Policies have an error or a warning.
bundles:
  # An image of yours with Python 3.11 or later, kubectl, and the kustomize plugins that policies/ needs.
  image: $TOOLS_IMAGE
  before_script:
    # A path or URL of the wheel that `pip wheel --no-deps .` builds in a checkout of ztp-apply.
    - pip install "$ZTP_APPLY_WHEEL"
  script:
    - ./bundle.sh --check
  artifacts:
    when: on_failure
    paths: [rendered]
