#!/usr/bin/env bash
# Runs a command on the node of a fresh cluster that has the test images.
# A cluster that is already up is used as it is, and left up.
set -euo pipefail
cd "$(dirname "$0")/../.."
cluster=tests/cluster/cluster.sh

$cluster install
if ! $cluster exec true 2>/dev/null; then
  trap '$cluster down' EXIT
  $cluster up
fi
scripts/image.sh bin/test/app-image.tar app:test bin/test/app /usr/sbin/nginx
# Traefik needs the loader but does not tell ldd, so another program brings it.
scripts/image.sh bin/test/traefik-image.tar traefik:test "$(command -v traefik)" /usr/bin/true
for image in bin/lameduck-image.tar bin/test/{app,traefik}-image.tar; do
  $cluster import "$image" >/dev/null
done
# A cluster that was kept still runs the last image.
$cluster exec kubectl -n lameduck-system delete pods --all >/dev/null
$cluster exec "$@"
