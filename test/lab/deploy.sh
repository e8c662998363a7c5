#!/bin/bash
# Installs the linters for deploy/ and the metrics into the lab's cache. Debian's packages are only
# unpacked, since installing cloud-init would change how the machine boots.
set -euo pipefail

prefix=${HANSA_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hansa-lab}/deploy
conda=(kubernetes-helm=4.2.0 docker-compose=5.5.1)
debian=(cloud-init prometheus)
[ "$(cat "$prefix/installed" 2>/dev/null)" != "${conda[*]} ${debian[*]}" ] || exit 0

rm -rf "$prefix"
micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "${conda[@]}"
cd "$prefix"
apt-get -qq download "${debian[@]}"
for package in ./*.deb; do
	dpkg-deb --extract "$package" debian
	rm "$package"
done
echo "${conda[*]} ${debian[*]}" >installed
