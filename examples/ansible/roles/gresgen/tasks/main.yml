- name: Install the local fact
  ansible.builtin.copy:
    src: gresgen.fact
    dest: /etc/ansible/facts.d/
    mode: "0755"
  when: gresgen_fact | bool

- name: Set up stable device names
  ansible.builtin.import_tasks: link.yml

# Check mode runs --diff, which writes nothing and exits 1 on a difference.
- name: Write gres.conf
  ansible.builtin.command:
    argv: "{{ ['gresgen', '--output', gresgen_output] + gresgen_mode_args + gresgen_source_args + gresgen_policy }}"
  vars:
    gresgen_mode_args: "{{ ['--diff'] if ansible_check_mode else gresgen_create_args }}"
    gresgen_policy: "{{ gresgen_names_args + gresgen_nvml_args + gresgen_args }}"
  register: gresgen_write
  check_mode: false
  changed_when: gresgen_write.rc == 1 or gresgen_write.stdout.startswith('changed ')
  failed_when: gresgen_write.rc not in ([0, 1] if ansible_check_mode else [0])

- name: Show what would change
  ansible.builtin.debug:
    var: gresgen_write.stdout_lines
  when: ansible_check_mode and gresgen_write is changed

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
  when: not (ansible_check_mode and gresgen_write is changed)

- name: Have Slurm read a file that passed
  ansible.builtin.stat:
    path: "{{ gresgen_pending }}"
  register: gresgen_unread
  changed_when: gresgen_unread.stat.exists or gresgen_write is changed
  notify: gres.conf passed
