# Each GPU node writes its own gres.conf:  ansible-playbook -i HOSTS node.yml
- name: Write each node's gres.conf
  hosts: gpu
  become: true
  roles:
    - gresgen
