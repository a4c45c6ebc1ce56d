# The server's metrics cover the whole fleet, so this one target is enough.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: wheeltap
    # wheeltap user add prometheus && wheeltap user token prometheus > wheeltap.token
    authorization:
      credentials_file: wheeltap.token
    # For a console that is not on loopback, with ca.pem from the server's data folder:
    # scheme: https
    # tls_config:
    #   ca_file: ca.pem
    static_configs:
      - targets: ["127.0.0.1:7460"]
