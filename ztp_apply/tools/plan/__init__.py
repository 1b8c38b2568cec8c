"""`ztp-apply plan`: what a site will get, for a reviewer or a program."""
