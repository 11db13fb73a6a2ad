# The controller keeps the GPU types of the first slurmd that registers after it starts.
# So the order is: stop slurmd, restart the controller, start slurmd.
- name: Stop the Slurm daemon
  ansible.builtin.service:
    name: "{{ gresgen_service }}"
    state: stopped
  when: gresgen_apply_command | length == 0 and gresgen_controller | length > 0
  listen: gres.conf passed

- name: Restart the controller
  ansible.builtin.service:
    name: "{{ gresgen_controller_service }}"
    state: restarted
  delegate_to: "{{ gresgen_controller | default(inventory_hostname, true) }}"
  run_once: true
  when: gresgen_apply_command | length == 0 and gresgen_controller | length > 0
  listen: gres.conf passed

- name: Start the Slurm daemon afresh
  ansible.builtin.service:
    name: "{{ gresgen_service }}"
    state: restarted
  when: gresgen_apply_command | length == 0
  listen: gres.conf passed

- name: Run the command that applies gres.conf
  ansible.builtin.command:
    argv: "{{ gresgen_apply_command }}"
  when: gresgen_apply_command | length > 0
  listen: gres.conf passed

# Exit status 2 says that there is no controller to ask yet, as on a new cluster.
- name: Prove that jobs get the right GPUs
  ansible.builtin.command:
    argv: "{{ ['gresgen', 'verify', '--gres-conf', gresgen_output] + gresgen_source_args }}"
  register: gresgen_verified
  until: "'has not registered' not in gresgen_verified.stdout"
  retries: 12
  delay: 2
  changed_when: false
  failed_when: gresgen_verified.rc == 1
  listen: gres.conf passed

- name: Note that Slurm has read the file
  ansible.builtin.file:
    path: "{{ gresgen_pending }}"
    state: absent
  listen: gres.conf passed
