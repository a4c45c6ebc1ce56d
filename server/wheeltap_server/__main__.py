from wheeltap_server.cli.main import main

main()
