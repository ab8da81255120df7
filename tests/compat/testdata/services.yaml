# Every form that a services file may take.
services:
  - name: Web
    endpoints: &web
      - 127.0.0.11:8012
      - localhost:8013
      - [::1]:8014
  - name: web-admin
    sidecars: true
    endpoints: *web
  - name: legacy.example.com
    sidecars: false
    endpoints: ["127.0.0.12:9000"]
  - name: empty
    endpoints: []
