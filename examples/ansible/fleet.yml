# One gres.conf for all GPU nodes, on the controller:  ansible-playbook -i HOSTS fleet.yml
# The groups are gpu and controller. The policy is the controller's.
# For stable names, set gresgen_device_names for both groups.
- name: Gather the nodes' inventories
  hosts: gpu
  become: true
  gather_facts: false
  vars:
    controller: "{{ groups['controller'] | first }}"
    folder: "{{ hostvars[controller].gresgen_inventories | default('/var/lib/gresgen/inventories') }}"
    inventory: "{{ folder }}/{{ inventory_hostname }}.json"
  tasks:
    - name: Make the folder of inventories
      ansible.builtin.file:
        path: "{{ folder }}"
        state: directory
        mode: "0755"
      delegate_to: "{{ controller }}"
      run_once: true

    # A node whose links fail has a broken driver, which the probe reports next.
    - name: Set up stable device names
      ansible.builtin.import_role:
        name: gresgen
        tasks_from: link
      ignore_errors: true
      ignore_unreachable: true

    - name: Probe the node
      ansible.builtin.command:
        argv: "{{ ['gresgen', 'probe'] + gresgen_source_args | default([]) }}"
      register: probe
      check_mode: false
      changed_when: false
      failed_when: false
      ignore_unreachable: true

    # A probe that fails still prints an inventory, with its faults.
    - name: Save a good inventory
      ansible.builtin.copy:
        content: "{{ probe.stdout }}\n"
        dest: "{{ inventory }}"
        mode: "0644"
      delegate_to: "{{ controller }}"
      when: probe.rc | default(-1) == 0

    - name: Fall back on the last good inventory
      when: probe.rc | default(-1) != 0
      vars:
        cause: "{{ probe.stderr | default(probe.msg, true) }}"
      block:
        - name: Look for the last good inventory
          ansible.builtin.stat:
            path: "{{ inventory }}"
          delegate_to: "{{ controller }}"
          register: last

        - name: Require a last good inventory
          ansible.builtin.assert:
            that: last.stat.exists
            success_msg: "{{ inventory_hostname }} keeps its last good inventory: {{ cause }}"
            fail_msg: "{{ inventory_hostname }} has no good inventory yet: {{ cause }}"

- name: Write the controller's gres.conf
  hosts: controller[0]
  become: true
  gather_facts: false
  vars:
    folder: "{{ gresgen_inventories | default('/var/lib/gresgen/inventories') }}"
  pre_tasks:
    - name: Look for saved inventories
      ansible.builtin.find:
        paths: "{{ folder }}"
        patterns: "*.json"
      register: saved
      when: ansible_check_mode
  roles:
    - role: gresgen
      gresgen_source_args: [--inventory, "{{ folder }}"]
      gresgen_apply_command: [scontrol, reconfigure]
      gresgen_create_devices: false
      gresgen_fact: false
      gresgen_link: false
      # Check mode saves no inventory, so before the first real run there is none.
      when: not ansible_check_mode or saved.matched > 0
