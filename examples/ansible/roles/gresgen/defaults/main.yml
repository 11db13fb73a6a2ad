# The file to write.
gresgen_output: /etc/slurm/gres.conf

# Flags for writing, such as [--expect, "8"]. They add to /etc/gresgen/config.yaml.
gresgen_args: []

# stable or minor, and true or false. Left empty, the config file decides.
gresgen_device_names: ""
gresgen_keep_nvml: ""

# Whether to run `gresgen link`, and enable the unit that runs it before slurmd.
# Stable names need it, and it makes `gresgen task-prolog` quick.
gresgen_link: "{{ gresgen_device_names == 'stable' }}"

# Flags for `gresgen check`, such as [--strict].
gresgen_check_args: []

# Flags for every command, which say where the hardware is, such as [--timeout, 2m].
gresgen_source_args: []

# Whether nvidia-modprobe creates missing device files. Check mode creates none.
gresgen_create_devices: false

# The service to restart once a new file has passed the check, or a command to
# run in place of that.
gresgen_service: slurmd
gresgen_apply_command: []

# Whether fleet.yml waits for the jobs of busy nodes. Otherwise it leaves those nodes for a later run.
gresgen_roll_out: false

# This file exists from a change until the restart, so that a restart which a
# failed check held back happens in a later run.
gresgen_pending: /run/gresgen.pending

# Whether to install the local fact ansible_local.gresgen.
gresgen_fact: false
