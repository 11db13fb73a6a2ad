# The controller keeps the GPU types of the first slurmd that registers after it starts.
# So the order is: stop slurmd, restart the controller, start slurmd.
- name: Stop the Slurm daemon
  ansible.builtin.service:
    name: "{{ gresgen_service }}"
    state: stopped
  when: gresgen_restarts_controller
  listen: gres.conf passed

- name: Restart the controller
  ansible.builtin.service:
    name: "{{ gresgen_controller_service }}"
    state: restarted
  delegate_to: "{{ gresgen_controller | default(inventory_hostname, true) }}"
  run_once: true
  when: gresgen_restarts_controller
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

- name: Prove that jobs get the right GPUs, and give the node back
  ansible.builtin.command:
    argv: "{{ gresgen_hold + ['verify', '--gres-conf', gresgen_output] + gresgen_source_args }}"
  changed_when: false
  listen: gres.conf passed

- name: Note that Slurm has read the file
  ansible.builtin.file:
    path: "{{ gresgen_pending }}"
    state: absent
  listen: gres.conf passed
