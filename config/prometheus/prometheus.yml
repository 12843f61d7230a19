global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules.yml

# One job for each deployment: the rules and dashboards add up the workers of a job.
scrape_configs:
  - job_name: cardwatch
    static_configs:
      - targets: ["worker-1:9464", "worker-2:9465"]
