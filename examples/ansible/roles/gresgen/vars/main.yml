gresgen_create_args: "{{ ['--create-devices'] if gresgen_create_devices | bool else [] }}"
gresgen_names_args: "{{ ['--device-names', gresgen_device_names] if gresgen_device_names else [] }}"
gresgen_nvml_args: "{{ [] if gresgen_keep_nvml in ['', none] else ['--keep-nvml=' ~ gresgen_keep_nvml | bool | lower] }}"
gresgen_write_command: "{{ ['gresgen', '--output', gresgen_output] + gresgen_source_args + gresgen_names_args + gresgen_nvml_args + gresgen_args }}"
