# The .deb and the .rpm. scripts/package sets the variables, and lays out TREE.
name: gresgen
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: admin
maintainer: ${MAINTAINER}
description: |-
  Write Slurm's gres.conf from a node's NVIDIA GPUs
  gresgen probes GPUs and MIG slices through NVML, writes the explicit gres.conf
  that replaces AutoDetect, and checks a deployed configuration.

contents:
  - {src: "${TREE}/bin/gresgen", dst: /usr/bin/gresgen, expand: true}
  - {dst: /usr/libexec/gresgen, type: dir}
  - {src: "${TREE}/libexec/gresgen/*", dst: /usr/libexec/gresgen/, expand: true}
  - {src: "${TREE}/lib/systemd/system/*", dst: /usr/lib/systemd/system/, expand: true}
  - {src: "${TREE}/share/man/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${TREE}/share/bash-completion/completions/gresgen", dst: /usr/share/bash-completion/completions/gresgen, expand: true}
  - {src: "${TREE}/share/fish/vendor_completions.d/gresgen.fish", dst: /usr/share/fish/vendor_completions.d/gresgen.fish, expand: true}
  - {src: "${TREE}/share/zsh/site-functions/_gresgen", dst: /usr/share/zsh/vendor-completions/_gresgen, expand: true, packager: deb}
  - {src: "${TREE}/share/zsh/site-functions/_gresgen", dst: /usr/share/zsh/site-functions/_gresgen, expand: true, packager: rpm}
  - {dst: /etc/gresgen, type: dir}
  - {src: "${TREE}/share/gresgen/config.yaml", dst: /etc/gresgen/config.yaml, expand: true, type: config|noreplace}

scripts:
  postinstall: packaging/hooks/reload-units
  preremove: packaging/hooks/disable-units
  postremove: packaging/hooks/reload-units

# The driver is no dependency: a controller runs gresgen without one.
overrides:
  deb:
    depends: [libc6 (>= 2.28)]
  rpm:
    depends: [glibc >= 2.28]

rpm:
  buildhost: localhost
