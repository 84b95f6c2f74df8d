global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

# Nodes report to the server over their link. Scraping a node would spend its data.
scrape_configs:
  - job_name: fogsieve
    authorization:
      credentials_file: /tmp/api-key
    dns_sd_configs:
      # One target a replica. The final dot keeps the host's search domains out of it.
      - names: [server.]
        type: A
        port: 8080
        refresh_interval: 5s
