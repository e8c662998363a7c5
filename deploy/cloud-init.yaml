#cloud-config
# An agent on a Debian or Ubuntu machine in EC2, Compute Engine or Nova. Fill in the four values.
# The token, from `hansa sites enrol SITE`, works once, so user data that leaks later is harmless.
packages: [bubblewrap, curl, python3]
write_files:
  - path: /etc/default/hansa-agent
    permissions: "0600"
    content: |
      HANSA_ENROL_TOKEN=TOKEN
  - path: /var/lib/hansa-agent/agent.yaml
    content: |
      server: https://sso.example.org
runcmd:
  - |
    set -e
    curl --fail --location --retry 5 --output /run/hansa.deb URL_OF_THE_DEB
    echo "SHA256_OF_THE_DEB  /run/hansa.deb" | sha256sum --check
    apt-get install -y /run/hansa.deb
    systemctl enable --now hansa-agent
