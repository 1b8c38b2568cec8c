"""What ACM's hub does before a site hears of a Policy: it places the Policy, and fills in its templates."""
