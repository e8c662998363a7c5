url: http://127.0.0.1:8400
jurisdiction: eu
sites:
  - name: hall
    cloud: directory
    jurisdiction: eu
    stores:
      - url: site://hall/data/
    prices:
      egress: 0.09
      compute: 0.002
  - {name: aws-eu, cloud: aws, region: eu-west-1, jurisdiction: eu, stores: [{url: "s3://logs/"}]}
agreements:
  - site: hall
    who: {group: analysts}
    allow: [read, run]
