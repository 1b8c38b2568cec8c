from ztp_apply.cli import main

main()
