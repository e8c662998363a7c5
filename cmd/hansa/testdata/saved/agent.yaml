server: https://sso.example.org
directories:
  data: données
tasks: 2
memory: 512MiB
