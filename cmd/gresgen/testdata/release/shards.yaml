shards: 2
fence: "off"
exclude: profile:2g.35gb
slurm-version: "26.11"
