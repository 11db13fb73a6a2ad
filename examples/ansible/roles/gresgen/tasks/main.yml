- name: Install the local fact
  ansible.builtin.copy:
    src: gresgen.fact
    dest: /etc/ansible/facts.d/
    mode: "0755"
  when: gresgen_fact | bool

- name: Set up stable device names
  ansible.builtin.import_tasks: link.yml

- name: Install the script that keeps jobs off the node
  ansible.builtin.copy:
    src: hold-node
    dest: "{{ gresgen_hold | first }}"
    mode: "0755"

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

- name: Write gres.conf, unless the node has jobs
  ansible.builtin.command:
    argv: "{{ gresgen_hold + ['write'] + gresgen_write_command + gresgen_create_args }}"
  register: gresgen_write
  changed_when: not gresgen_write.stdout.startswith('deferred')
  when: gresgen_diff.rc != 0 and not ansible_check_mode

- name: Look whether an earlier run has left the node held
  ansible.builtin.stat:
    path: /var/lib/gresgen/node-held
  register: gresgen_held

- name: Note that Slurm has yet to read the file
  ansible.builtin.file:
    path: "{{ gresgen_pending }}"
    state: touch
    mode: "0644"
  # slurmd follows the links only when it starts.
  when: gresgen_write is changed or gresgen_links is changed or gresgen_held.stat.exists

- name: Check gres.conf against slurm.conf and the hardware
  ansible.builtin.command:
    argv: "{{ ['gresgen', 'check', '--gres-conf', gresgen_output] + gresgen_source_args + gresgen_check_args }}"
  check_mode: false
  changed_when: false
  when: gresgen_diff.rc == 0 or gresgen_write is changed

- name: Have Slurm read a file that passed, unless the node has jobs
  ansible.builtin.command:
    argv: "{{ gresgen_hold + ['take'] }}"
    removes: "{{ gresgen_pending }}"
  register: gresgen_taken
  changed_when: not gresgen_taken.stdout.startswith(('deferred', 'skipped'))
  when: not ansible_check_mode and (gresgen_diff.rc == 0 or gresgen_write is changed)
  notify: gres.conf passed

- name: Say why the node is left for a later run
  ansible.builtin.debug:
    msg: "{{ gresgen_said }}"
  vars:
    gresgen_said: "{{ gresgen_taken.stdout | default(gresgen_write.stdout) | default('') }}"
  when: gresgen_said.startswith('deferred')
