# @summary Writes this node's gres.conf, checks it, and only then restarts slurmd.
#
# @example
#   service { 'slurmd': ensure => running }
#   class { 'gresgen': args => ['--expect', '8'] }
#
# @param output The file to write.
# @param args Flags for writing. They add to /etc/gresgen/config.yaml.
# @param check_args Flags for `gresgen check`.
# @param source_args Flags for both, which say where the hardware is.
# @param create_devices Whether nvidia-modprobe creates missing device files.
# @param service The service to restart, which is declared elsewhere.
# @param pending
#   This file exists from a change until the restart, so that a restart which a
#   failed check held back happens in a later run.
class gresgen (
  String[1]     $output         = '/etc/slurm/gres.conf',
  Array[String] $args           = [],
  Array[String] $check_args     = [],
  Array[String] $source_args    = [],
  Boolean       $create_devices = false,
  String[1]     $service        = 'slurmd',
  String[1]     $pending        = '/run/gresgen.pending',
) {
  $write = ['gresgen', '--output', $output] + $source_args + $args
  $check = ['gresgen', 'check', '--gres-conf', $output] + $source_args + $check_args
  $create = $create_devices ? { true => ['--create-devices'], false => [] }

  Exec { path => ['/usr/local/bin', '/usr/bin', '/bin', '/usr/local/sbin', '/usr/sbin', '/sbin'] }

  # --diff also fails on a broken driver. The command then runs, and says why.
  exec { 'gresgen write':
    command => $write + $create,
    unless  => [$write + ['--diff']],
  }
  ~> exec { 'gresgen note the change':
    command     => ['touch', $pending],
    refreshonly => true,
  }
  # A check that passes is no change. One that fails runs again, to fail the run.
  -> exec { 'gresgen check':
    command => $check,
    unless  => [$check],
  }
  -> exec { 'gresgen release the change':
    command => ['rm', $pending],
    onlyif  => [['test', '-e', $pending]],
  }
  ~> Service[$service]
}
