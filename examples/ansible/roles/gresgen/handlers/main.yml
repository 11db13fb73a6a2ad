# A job may have started during the play's other tasks. The restart is then left for a later run.
- name: Ask again whether the node is free
  ansible.builtin.command:
    argv: "{{ gresgen_write_command + ['--in-service', '--diff'] }}"
  register: gresgen_free
  changed_when: false
  failed_when: gresgen_free.rc not in [0, 1]
  listen: gres.conf passed

- name: Start the Slurm daemon afresh
  ansible.builtin.service:
    name: "{{ gresgen_service }}"
    state: restarted
  when: gresgen_free.rc == 0 and gresgen_apply_command | length == 0
  listen: gres.conf passed

- name: Run the command that applies gres.conf
  ansible.builtin.command:
    argv: "{{ gresgen_apply_command }}"
  when: gresgen_free.rc == 0 and gresgen_apply_command | length > 0
  listen: gres.conf passed

# Exit status 2 says that nothing could be tested, as when there is no controller yet.
- name: Prove that jobs get the right GPUs
  ansible.builtin.command:
    argv: "{{ ['gresgen', 'verify', '--gres-conf', gresgen_output] + gresgen_source_args }}"
  register: gresgen_verified
  changed_when: false
  failed_when: gresgen_verified.rc not in [0, 2]
  when: gresgen_free.rc == 0
  listen: gres.conf passed

- name: Note that Slurm has read the file
  ansible.builtin.file:
    path: "{{ gresgen_pending }}"
    state: absent
  when: gresgen_free.rc == 0
  listen: gres.conf passed
