- name: Install the local fact
  ansible.builtin.copy:
    src: gresgen.fact
    dest: /etc/ansible/facts.d/
    mode: "0755"
  when: gresgen_fact | bool

- name: Set up stable device names
  ansible.builtin.import_tasks: link.yml

# --diff writes nothing, and exits 1 on a difference. A device file that is missing gives 3, until it is created.
- name: Compare gres.conf with the hardware
  ansible.builtin.command:
    argv: "{{ gresgen_write_command + ['--diff'] }}"
  register: gresgen_diff
  check_mode: false
  changed_when: gresgen_diff.rc == 1
  failed_when: gresgen_diff.rc not in ([0, 1, 3] if gresgen_create_args and not ansible_check_mode else [0, 1])

- name: Show what would change
  ansible.builtin.debug:
    var: gresgen_diff.stdout_lines
  when: ansible_check_mode and gresgen_diff is changed

- name: Look whether Slurm has yet to read an earlier file
  ansible.builtin.stat:
    path: "{{ gresgen_pending }}"
  register: gresgen_earlier

# Exit status 1 leaves a node with jobs for a later run. A change that needs a restart of the controller fails.
- name: Write gres.conf, if a restart of slurmd is all that it takes
  ansible.builtin.command:
    argv: "{{ gresgen_write_command + ['--in-service'] + gresgen_create_args }}"
  register: gresgen_write
  changed_when: gresgen_write.stdout.startswith('changed ')
  failed_when: gresgen_write.rc not in [0, 1]
  when:
    - not ansible_check_mode
    - gresgen_diff.rc != 0 or gresgen_links is changed or gresgen_earlier.stat.exists

- name: Note that Slurm has yet to read the file
  ansible.builtin.file:
    path: "{{ gresgen_pending }}"
    state: touch
    mode: "0644"
  # slurmd follows the links only when it starts.
  when: gresgen_write is changed or gresgen_links is changed

- name: Check gres.conf against slurm.conf and the hardware
  ansible.builtin.command:
    argv: "{{ ['gresgen', 'check', '--gres-conf', gresgen_output] + gresgen_source_args + gresgen_check_args }}"
  check_mode: false
  changed_when: false
  when: gresgen_diff.rc == 0 or gresgen_write is changed

- name: Have Slurm read a file that passed, or say why the node is left for a later run
  ansible.builtin.debug:
    msg: "{{ gresgen_write.stdout_lines + gresgen_write.stderr_lines }}"
  changed_when: gresgen_write.rc == 0
  when: gresgen_write is not skipped
  notify: gres.conf passed
