#!/bin/bash
# Builds deploy/Containerfile and runs the demo in the image. It needs root, buildah and debootstrap, but
# no container engine and no registry: a minimal Debian stands in for both base images, with this machine's Go.
set -euo pipefail

cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
buildah=(buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs)
export BUILDAH_ISOLATION=chroot

debootstrap --variant=minbase bookworm "$work/debian" >/dev/null
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$work/debian" /
"${buildah[@]}" config --env PATH=/usr/local/go/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
"${buildah[@]}" commit --quiet "$base" debian:12-slim
"${buildah[@]}" tag debian:12-slim golang:1.26

"${buildah[@]}" build --pull-never --file deploy/Containerfile --tag hansa --volume "$(go env GOROOT):/usr/local/go:ro" \
	--volume "$(go env GOMODCACHE):/root/go/pkg/mod" --volume "$(go env GOCACHE):/root/.cache/go-build" .
"${buildah[@]}" run --env HANSA_LOOPBACK_ONLY=1 "$("${buildah[@]}" from --pull-never hansa)" -- sh -ec 'id; hansa init; hansa check; hansa demo'
