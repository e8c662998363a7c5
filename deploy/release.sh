#!/bin/bash
# Builds a release of this checkout: an archive for each system, and a .deb for each Linux one.
#
#	deploy/release.sh VERSION [FOLDER [SYSTEM/ARCH]...]
set -euo pipefail
umask 022

version=${1:?give a version, such as 1.0.0}
mkdir -p "${2:-dist}"
out=$(realpath "${2:-dist}")
targets=("${@:3}")
((${#targets[@]})) || targets=({linux,darwin}/{amd64,arm64} windows/amd64)
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go test ./cmd/hansa -count 1 -run '^TestManual$' -manual "$work/share" >/dev/null
cp -r README.md docs "$work/share"
install -Dm644 -t "$work/share/deploy/adfs" deploy/adfs/Export-Adfs.ps1

package() {
	local root=$work/deb-$1 doc
	doc=$root/usr/share/doc/hansa
	install -D "$2/hansa" "$root/usr/bin/hansa"
	install -Dm644 -t "$root/lib/systemd/system" deploy/systemd/*.service
	install -Dm644 -t "$root/usr/share/man/man1" "$2"/man/*
	install -Dm644 "$2/completions/hansa.bash" "$root/usr/share/bash-completion/completions/hansa"
	install -Dm644 "$2/completions/hansa.zsh" "$root/usr/share/zsh/vendor-completions/_hansa"
	install -Dm644 "$2/completions/hansa.fish" "$root/usr/share/fish/vendor_completions.d/hansa.fish"
	install -Dm644 -t "$doc" README.md deploy/haproxy.cfg
	cp -r docs "$work/share/deploy" "$doc"
	gzip -9n "$root"/usr/share/man/man1/*
	install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm}
	sed "s/@VERSION@/$version/; s/@ARCH@/$1/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" deploy/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/hansa_${version}_$1.deb" >/dev/null
}

for target in "${targets[@]}"; do
	echo "Building $target" >&2
	name=hansa-$version-${target/\//-}
	cp -r "$work/share" "$work/$name"
	CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} \
		go build -trimpath -ldflags "-s -X hansa/cmd/hansa/server.release=$version" -o "$work/$name/" ./cmd/hansa
	case $target in
	windows/*) (cd "$work" && python3 -m zipfile -c "$out/$name.zip" "$name") ;;
	*) tar -C "$work" --owner 0 --group 0 -czf "$out/$name.tar.gz" "$name" ;;
	esac
	[ "${target%/*}" != linux ] || package "${target#*/}" "$work/$name"
done
cd "$out"
sha256sum hansa?"$version"[-_]* >SHA256SUMS
