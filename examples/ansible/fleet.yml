# Keeps the controller's gres.conf and node lines true:  ansible-playbook -i HOSTS fleet.yml
# The groups are gpu and controller. The policy is the controller's.
# For stable names, set gresgen_device_names for both groups.
#
# A change to the Gres= of a node fails the run. Read it with --check, and accept it in one of these ways:
#   gresgen_dead_gpus: ["0000:47:00.0"]      on a node: fence these lost GPUs, and offer the rest
#   gresgen_repaired_gpus: ["0000:47:00.0"]  on a node: offer these fenced GPUs again
#   gresgen_args: [--force]                  on the controller: accept any change
#
# If the controller is running, each change is rolled out, which needs pdsh there. Nodes that have
# jobs are left for a later run. With gresgen_roll_out: true, the run waits for them instead.
- name: Gather the nodes' inventories
  hosts: gpu
  become: true
  gather_facts: false
  vars:
    controller: "{{ groups['controller'] | first }}"
    directory: "{{ hostvars[controller].gresgen_inventories | default('/var/lib/gresgen/inventories') }}"
    inventory: "{{ directory }}/{{ inventory_hostname }}.json"
  tasks:
    - name: Make the directory of inventories
      ansible.builtin.file:
        path: "{{ directory }}"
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
    - name: Decide whether the inventory is good
      ansible.builtin.set_fact:
        gresgen_is_good: "{{ probe.rc | default(-1) == 0 or faulty | length > 0 and unexpected | length == 0 }}"
      vars:
        printed: "{{ probe.stdout | default('{}', true) | from_json }}"
        faulty: "{{ printed.faults | default([]) | map(attribute='pci', default='the node') | list }}"
        unexpected: "{{ faulty | difference(gresgen_dead_gpus | default([])) }}"

    - name: Save a good inventory
      ansible.builtin.copy:
        content: "{{ probe.stdout }}\n"
        dest: "{{ inventory }}"
        mode: "0644"
      delegate_to: "{{ controller }}"
      when: gresgen_is_good

    - name: Fall back on the last good inventory
      when: not gresgen_is_good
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
            success_msg: >-
              {{ inventory_hostname }} keeps its last good inventory: {{ cause }}
              (to take a lost GPU out of service, list its address in gresgen_dead_gpus)
            fail_msg: "{{ inventory_hostname }} has no good inventory yet: {{ cause }}"

- name: Sync the controller's files
  hosts: controller[0]
  become: true
  gather_facts: false
  vars:
    directory: "{{ gresgen_inventories | default('/var/lib/gresgen/inventories') }}"
    policy: "{{ gresgen_names_args + gresgen_nvml_args + gresgen_args | reject('eq', '--force') | list }}"
    force: "{{ ['--force'] if '--force' in gresgen_args else [] }}"
    is_running: "{{ ping.rc == 0 and gresgen_apply_command | length == 0 }}"
    rolls_out: "{{ (is_running or gresgen_roll_out | bool) and not ansible_check_mode }}"
    script: "{{ directory | dirname }}/rollout{{ '-' ~ item if item is defined else '' }}.sh"
    # Without --write, sync prints a patch and exits 1.
    write: "{{ ['gresgen', 'sync'] + ([] if ansible_check_mode else ['--write']) }}"
    waits: "WAIT_FOR_JOBS={{ 'yes' if gresgen_roll_out | bool else 'no' }}"
    roll: "{{ ['env', waits, 'sh', '-c', lookup('file', 'roll-out.sh'), 'roll-out', script] }}"
    sync: "{{ (roll if rolls_out else write) + ['--gres-conf', gresgen_output] + policy }}"
  tasks:
    # This runs nothing here. It makes the role's defaults and flags known to the play.
    - name: Read the role's variables
      ansible.builtin.import_role:
        name: gresgen
        tasks_from: link
      when: false

    - name: Find out whether the controller is running
      ansible.builtin.command:
        argv: [scontrol, show, partitions]
      register: ping
      check_mode: false
      changed_when: false
      # Status 1 says that no controller answers. Without scontrol, nothing shows that it is safe to write.
      failed_when: ping.rc not in [0, 1]

    - name: Require that a controller which does not answer is stopped
      ansible.builtin.command:
        argv: [pidof, slurmctld]
      when: ping.rc != 0 and gresgen_apply_command | length == 0
      register: daemon
      check_mode: false
      changed_when: false
      failed_when: daemon.rc != 1

    # An address picks a GPU on every node of a run, so each of these nodes gets a run of its own.
    - name: Fence dead GPUs, and offer repaired ones
      ansible.builtin.command:
        argv: "{{ sync + ([] if ansible_check_mode else ['--force']) + ['--inventory', '-'] + exclude + include }}"
        # Without the filter, Ansible turns JSON text into a Python value.
        stdin: "{{ hostvars[item].probe.stdout | string }}"
      vars:
        exclude: "{{ hostvars[item].gresgen_dead_gpus | default([]) | map('regex_replace', '^', '--exclude=') }}"
        include: "{{ hostvars[item].gresgen_repaired_gpus | default([]) | map('regex_replace', '^', '--include=') }}"
      loop: "{{ groups['gpu'] }}"
      when: hostvars[item].gresgen_is_good | default(false) and (exclude + include) | length > 0
      register: by_node
      check_mode: false
      changed_when: by_node.stdout != ''
      failed_when: by_node.rc not in [0, 1]

    - name: Look for saved inventories
      ansible.builtin.find:
        paths: "{{ directory }}"
        patterns: "*.json"
      register: saved

    # Check mode saves no inventory, so before the first real run there is none.
    - name: Sync all nodes
      ansible.builtin.command:
        argv: "{{ sync + ([] if ansible_check_mode else force) + ['--inventory', directory] }}"
        stdin: " "
      when:
        - not ansible_check_mode or saved.matched > 0
        # Until its fence is in place, a node with a dead GPU would fail this run.
        - by_node.results | map(attribute='stdout', default='') | select('search', '(?m)^deferred') | list == []
      register: all_nodes
      check_mode: false
      changed_when: all_nodes.stdout != ''
      failed_when: all_nodes.rc not in [0, 1]

    - name: Show each change, and the steps that roll it out or have done so
      ansible.builtin.debug:
        msg: "{{ item.stdout_lines + item.stderr_lines }}"
      loop: "{{ (by_node.results + [all_nodes]) | select('changed') }}"
      loop_control:
        label: "{{ item.item | default('all nodes') }}"

    # Without a roll-out, other node lines need empty nodes and restarted daemons, which is left to the admin.
    - name: Note that Slurm has yet to read gres.conf
      ansible.builtin.file:
        path: "{{ gresgen_pending }}"
        state: touch
        mode: "0644"
      when:
        - not rolls_out
        - by_node is not changed
        - all_nodes.stdout_lines | default([]) | length == 1
        - all_nodes.stdout.endswith(gresgen_output)

    - name: Have Slurm read gres.conf
      ansible.builtin.command:
        argv: "{{ gresgen_apply_command or ['scontrol', 'reconfigure'] }}"
        removes: "{{ gresgen_pending }}"
      register: reread

    # That is not enough where GPUs have other numbers now. Exit status 2 says that no controller answers.
    - name: Prove that jobs get the right GPUs
      ansible.builtin.command:
        argv: [gresgen, verify, --gres-conf, "{{ gresgen_output }}", --inventory, "{{ directory }}"]
      when: reread is changed and not ansible_check_mode
      register: verified
      changed_when: false
      failed_when: verified.rc == 1

    - name: Note that Slurm has read gres.conf
      ansible.builtin.file:
        path: "{{ gresgen_pending }}"
        state: absent
