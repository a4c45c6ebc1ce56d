from wheeltap_edge.cli.main import main

main()
