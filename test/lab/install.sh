#!/bin/bash
# Installs what "go test -tags lab ./..." needs, on Debian 12. It does nothing if all is present.
# SeaweedFS and Hadoop go to $HANSA_LAB_CACHE (default: hansa-lab in the user's cache directory).
set -euo pipefail

PACKAGES=(
	python3-keystone python3-keystonemiddleware python3-memcache memcached
	python3-openstackclient python3-swiftclient shellcheck swift swift-proxy swift-account swift-container swift-object
	apache2-bin libapache2-mod-wsgi-py3 libapache2-mod-auth-openidc
	libapache2-mod-auth-mellon libapache2-mod-shib xmlsec1 libxml2-utils opensaml-schemas xmltooling-schemas slapd libssl-dev
	samba samba-ad-dc samba-ad-provision samba-dsdb-modules samba-vfs-modules winbind krb5-user simplesamlphp php-cli php-xml php-mbstring
	haproxy pebble vagrant lintian systemd man-db
	ca-certificates curl openssl bubblewrap postgresql chromium python3 python3-venv
)
SEAWEEDFS=4.18 # aws.go looks for this version
CACHE=${HANSA_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hansa-lab}

die() { echo "install.sh: $*" >&2; exit 1; }

install_packages() {
	command -v dpkg-query >/dev/null || die "the lab needs Debian 12; see docs/lab.md"
	local name missing=() sudo=() policy=/usr/sbin/policy-rc.d
	for name in "${PACKAGES[@]}"; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
	done
	((${#missing[@]})) || return 0
	if [ "$EUID" != 0 ]; then
		command -v sudo >/dev/null || die "run this as root to install: ${missing[*]}"
		sudo=(sudo)
	fi
	# The packages would otherwise start system services on every interface.
	if [ ! -e $policy ]; then
		# shellcheck disable=SC2064 # the variables are local, so they are expanded now
		trap "${sudo[*]} rm -f $policy" EXIT
		printf '#!/bin/sh\nexit 101\n' | "${sudo[@]}" install -m 755 /dev/stdin $policy
	elif ! grep -qx 'exit 101' $policy; then
		die "$policy exists and may let services start; install these yourself: ${missing[*]}"
	fi
	local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -y -o DPkg::Lock::Timeout=900)
	"${apt[@]}" update
	"${apt[@]}" install --no-install-recommends --no-upgrade "${missing[@]}"
	if [ -d /run/systemd/system ]; then
		echo "Disable the swift, memcached and postgresql units, or they will start at the next boot." >&2
	fi
}

install_seaweedfs() {
	local prefix=$CACHE/seaweedfs-$SEAWEEDFS
	[ ! -x "$prefix/bin/weed" ] || return 0
	command -v micromamba >/dev/null ||
		die "SeaweedFS comes from conda-forge: install micromamba, or put weed $SEAWEEDFS at $prefix/bin/weed"
	mkdir -p "$CACHE"
	rm -rf "$prefix" # what an interrupted run left
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "seaweedfs=$SEAWEEDFS"
}

install_connectors() {
	local pom prefix=$CACHE/connectors
	pom=$(dirname "${BASH_SOURCE[0]}")/connectors.xml
	! cmp -s "$pom" "$prefix/installed" || return 0
	rm -rf "$prefix"
	mvn --batch-mode --quiet --strict-checksums --file "$pom" \
		org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$prefix"
	cp "$pom" "$prefix/installed"
}

install_packages
install_seaweedfs
"$(dirname "${BASH_SOURCE[0]}")/hadoop.sh" install
install_connectors
"$(dirname "${BASH_SOURCE[0]}")/python.sh"
"$(dirname "${BASH_SOURCE[0]}")/parties.sh"
"$(dirname "${BASH_SOURCE[0]}")/tools.sh"
"$(dirname "${BASH_SOURCE[0]}")/deploy.sh"
