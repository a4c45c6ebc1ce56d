from wheeltap_edge.cli import main

main()
