#!/usr/bin/env bash
# Packs a folder as a one-layer image that `docker load`, `ctr images import` and `kind load image-archive` take.
# Equal folders give an equal archive.
set -euo pipefail
(($# >= 4)) || { echo "usage: pack-image.sh OUT.tar NAME:TAG ARCH ROOTFS_DIR [ENTRYPOINT...]" >&2; exit 2; }
out=$1 name=$2 arch=$3 root=$4
shift 4

json_array() {
  local item items=()
  for item; do
    item=${item//\\/\\\\} item=${item//\"/\\\"} item=${item//$'\n'/\\n} item=${item//$'\t'/\\t}
    items+=("\"$item\"")
  done
  (IFS=,; echo "[${items[*]}]")
}

pack() { tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 "$@"; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
pack -C "$root" -cf "$work/layer.tar" .
cat >"$work/config.json" <<JSON
{
  "os": "linux",
  "architecture": "$arch",
  "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], "Entrypoint": $(json_array "$@")},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}
}
JSON
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": $(json_array "$name")}]" \
  >"$work/manifest.json"
pack -C "$work" -cf "$out" manifest.json config.json layer.tar
