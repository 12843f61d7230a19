apiVersion: 1

providers:
  - name: cardwatch
    folder: Cardwatch
    type: file
    options:
      path: /etc/grafana/dashboards
