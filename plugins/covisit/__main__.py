from covisit.cli import main

main()
