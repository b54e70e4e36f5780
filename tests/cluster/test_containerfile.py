"""The Containerfile, built by Buildah on a bare Debian root in place of a registry's base image."""

import json

from harness import ROOT
from node import launches

BUILDAH = "export STORAGE_DRIVER=overlay BUILDAH_ISOLATION=chroot\n"


def test_the_containerfile_makes_an_image_in_which_kprof_works(node):
    node.write("/root/Containerfile", (ROOT / "tools/deploy/image/Containerfile").read_text())
    node.sh(f"""{BUILDAH}
        mkdir -p /var/lib/containers && mount -t tmpfs none /var/lib/containers
        buildah from --name base scratch
        buildah copy base /container /
        buildah commit --rm base localhost/base
        buildah build --pull-never --build-arg BASE=base -f Containerfile -t kprof /packages
        buildah from --pull-never --name made kprof""")
    ctl = f"{BUILDAH}buildah run made kprofctl --db /tmp/kprof.db"
    node.sh(f"{ctl} run -- play 'kernel name=step count=100'")
    assert launches(json.loads(node.sh(f"{ctl} query --format json"))["rows"]) == 100
