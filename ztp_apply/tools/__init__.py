"""The commands that people run at a desk. The Job imports none of this.

Imports go down this list, and names on one line do not import each other:

    check, plan, bundle, fleet   The commands.
    arguments, output            Their shared flags, and how they print findings.
    site                         Leads from the input to what one site gets.
    shipping, validation         What a bundle ships, and the checks of a payload.
    inputs                       Reads the paths, --clusters and --exclude.
    hub                          Places Policies on clusters, as ACM's hub does.
    policies                     Takes the objects out of Policies.
    templates, formats           Hub templates, and the forms of a bundle's files.
    reuse                        Does once the work that many sites share.
"""
