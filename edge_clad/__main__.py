from edge_clad.cli.app import main

main()
