- name: Restart the Slurm daemon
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

- name: Note that Slurm has read the file
  ansible.builtin.file:
    path: "{{ gresgen_pending }}"
    state: absent
  listen: gres.conf passed
