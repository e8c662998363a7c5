name: clicks
schedule: hourly
timezone: Europe/Berlin
start: 2027-01-01
inputs:
  - s3://logs/%Y/%m/%d/%H/
output: s3://results/%F/%H/
mapper: builtin:words
reducer: builtin:sum
