"""`ztp-apply fleet` shows every site's result, from the hub alone.

`hub` lists the hub's objects, and the pure modules in `rules` do the rest, in this order: `feedback` and
`managed_clusters` read them, `diagnosis` finds each site's cause, `sites` decides whether it needs a person,
and `groups`, `next_steps` and `views` present that. `manifest_work` builds what a site reports into.
"""
