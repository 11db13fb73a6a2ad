#!/bin/sh
# Rolls out one change of Slurm's files. gresgen wrote it. Run it with sh on the primary controller.
#
# a command runs on 2 nodes (n[1-2]), on each once it is empty; the first node shows the patch
#
# If it stops, run it again to go on, or with the argument "back" to go back.
# `gresgen rollout` says at any time where things stand.

# Settings. Edit them here, or give them in the environment.
set -a

# It must print each line after the whole name of its host, and give a hung host up.
PDSH=${PDSH:-pdsh -K -u 120}

# The systemd unit of slurmd.
SLURMD_UNIT=${SLURMD_UNIT:-slurmd}

# The systemd unit of slurmctld.
SLURMCTLD_UNIT=${SLURMCTLD_UNIT:-slurmctld}

# More options for the test jobs, such as --account=admin.
SRUN_OPTIONS=${SRUN_OPTIONS:-}

# The user who runs the test jobs, if root may not.
TEST_USER=${TEST_USER:-}

# Nodes to leave out. They keep their old lines.
SKIP_NODES=${SKIP_NODES:-}

# Other hosts that keep a copy of the files, such as login nodes.
OTHER_HOSTS=${OTHER_HOSTS:-}

# How long a daemon may take to come back.
WAIT_SECONDS=${WAIT_SECONDS:-120}

# The least time between restarts of the controller, except the first two and the last.
WAVE_SECONDS=${WAVE_SECONDS:-3600}

# The most nodes that change at once. By default there is no limit.
MAX_NODES=${MAX_NODES:-}

# With no, change the nodes that are empty now, and leave the others for a later run.
WAIT_FOR_JOBS=${WAIT_FOR_JOBS:-yes}

# Where the roll-out keeps its state and its log.
STATE_DIR=${STATE_DIR:-/var/lib/gresgen}

# How long the command may take, with any reboot.
RUN_SECONDS=${RUN_SECONDS:-3600}

# With yes, accept the first node's result unseen.
ACCEPT=${ACCEPT:-no}

# Do not edit what follows. To change it, make a new script.
exec gresgen rollout - "$@" <<'END OF PLAN'
$ echo run >>/mnt/begun; until [ -e /mnt/go ]; do sleep 0.1; done; reboot
gresgen plan 1 H4sIAAAAAAAA/6xW34+jOBJ+v78i4ulO6pkF0/QNOc1DTBJCOtCBAAavVitsp4HE/FAIP0fzv5+gk96Z083enLQvIRTl8ufyV1/VF6EseEp7Yf7l64NwqXNhLmBkFaSHPUOP8f702BCkiDuw5Vj265ceSiR3SqJBYmgSNzT1SnK7weBTHLhVjPVPMQUdx8EiNrXH7qWHZwIU/tLDHqNtQ2T7s/AgVHWWRZdemAvRjBZZFuVsdqnzalbkMzDLC3asZn/Pf5U+gN/+8TAajxFNZkVOj7P0Okur2TErr/2/ZtfkOHtNL9V1WjOrkqKtJmMZXWkiPAhZxI6/R1dhLgARPH2QwAdZcoE4B/+ci08fJUWW1U9Pj094xMTrS/Y7LfJXYS78crzSXybL2+/HyX53ao6XKi1yYQ4eJelBKDgT5l++XUPjS1GXH2/BbKDWVHb6EPHa0X0QIYvTQVJwYD7bgPVE9ltP7yQMeL1HVk4zVaKaCky7XGJ527AAWkT2a7aBTYQUcX9QT2/2xZWdVs/Cw7d7x5djdd/Z6OEGI4XTbC1iZMdhfo6xvOUUME7Sx9hBTsk2ZhwGW27oXUNlOw4DO2Z6wg1d4ceNHdPcr3dxcTI2VsWC7XWXWQ3JwphkPscbM3bGeJKjUN0f9oi1zC6ejR56ke7FJFPP+ACrCClTPIycwVhbTQiunG1M1UzhkkzrIaf8Zl+KnZnCDc1u8dwysZaLJzPtcrrxnsjSfjJHPPo9U8qJACV7j7+yGpJbIs3WJTk7nGX8hANTPSJ/2GlwiJBywgfoko3fkwMbjBWz/QOsGZJSHGwHQ084zbxbTpSGaXDpew7cyuazO57HUxKCPJXwqtu5FjNWa4np6goHDg9lWyUAZ9pZabDuv4RI4nukEPMgDsEB3t5Zyw7QOwaQ79FKNDWoR6jj+4N6xkHYkByXWOeJqd1yM4jtzl11xqorSXYd9gex2y3tytTa1ljhKkRs2CMFRMgpQ1/N6cZ/xUgBhmbG5nLRmsuis4aiNbXH9i/Blb7j6sxU7M0emhFSLnQQxZ02YltU41qir3M6SDXL+DlC61csQykAfs3SxcmYcC2eQrB6MpeL2lyULwQ43M3WV+xKNRpWV1MS49v7eO+xv+EtdqXK+hGuww/y5Y542qt5+Ol8Acv9f/PVisYKl0T31B1wOEvV27lXEx8nLrurfucaw3/gasec/Ryukpv3e4w/f/6+6r9RqVFwOonKDqfnN6oy3R/YonyjPLJEojsGkS1xjxIeIvvZG/0zyafA7/fBW5lr/O0Zyk6FV12DxfvxpJpp6vBHLLsmuprf/X/s+73fFHcNS3xPm7yVSPpd3Ibq/KxxSwwDh3tgDbDXNSFYixFS6/1BHSJ93WNkN1R2EqZ793OcPRk2BHSrKDDUnYwTmqpVhIyGTt/F21M6axz2BExScYomCfNUutk24STW1mUHupLk/uNka0svDKzLu1AHTkJB1YQ3Ade4xYnun9j6Fgf4FUaWuAOTHL2yzZbTtnQx6ngoOxNtPH3dj1Riut/TQVp6XJ0orHHrFOn+maGOUw4TOpZB4HCamyoFVoGR80oQrwPA63Ety9bVSKcwW4shSF7vPlj3qzA4q+aitKjOVxjhhKFO3COlIdl7vk5M786+zq8YqRJbisPoHyJeeZttgwexCTNe72SnZ8h7dnQ/ZYjdy3uSae2MS5pb4iFT0wOyVdNdtOaiOBkrxknm9+P9YQ2mxwPMR38M/HqXwjXWuUj78XxeTHR1YBpMmAbFt9bhPzJtmkJqLTVjX/8Uh8g6TY1QgxmRjdiRoE/7NmaAi5EGb9xxUqzBhmSdYmiJHAVOQWRfNHQu7t59Jn7FVHYaujHLlxTCEFgNQ4oYISX3Rnu2zrHvHBzfVKeW2Y8l6VXf/H8KXbvd6azHgdmM8vaSteKIdcwD7WGOAzumgNcYdHxqM4EZE6BUxwOUSOZwmsLv+LAPbhzS1LGlDYHsjLGf/0uLPRlrp8CB9UfcsR1r8E85utNgQjI7/pOBJI7QY/zu/9bqf9D2rHFf1VrGsQfUUwR8kQ5if5c7T/f7u32UvhEvzfwEbywbB9uJ53vXiL3MT8hK4gSp/dEVe/Pk9S/a/2z/z2PtMJ1PWnBrEwnR23jCGpiq7XWmsXI4ztYS2dgq8nx3ks2vD8I0nVXC/NcvwjRrCnPhbdi8T3hMmF8v9fFBoEV+vRScHy9vlq+/ff3bvwMAAP//uI9uyDQLAAA=
END OF PLAN
