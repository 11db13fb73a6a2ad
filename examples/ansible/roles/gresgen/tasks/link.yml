- name: Have the links created before each start of slurmd
  ansible.builtin.systemd:
    name: gresgen-link.service
    enabled: true
  when: gresgen_link | bool

# Check mode skips this.
- name: Create the links now
  ansible.builtin.command:
    argv: "{{ ['gresgen', 'link'] + gresgen_create_args + gresgen_source_args }}"
  register: gresgen_links
  changed_when: gresgen_links.stdout.startswith('changed ')
  when: gresgen_link | bool
