# @summary Writes this node's gres.conf, checks it, and only then puts it into effect and verifies it.
#
# A node that has jobs is left as it is, for a later run.
#
# @example
#   service { 'slurmd': ensure => running }
#   class { 'gresgen': args => ['--expect', '8'] }
#
# @param output The file to write.
# @param args Flags for writing. They add to /etc/gresgen/config.yaml.
# @param check_args Flags for `gresgen check`.
# @param source_args Flags for every command, which say where the hardware is.
# @param create_devices Whether nvidia-modprobe creates missing device files.
# @param device_names The file names to write. By default the config file decides.
# @param keep_nvml Whether Slurm keeps its NVML plugin. By default the config file decides.
# @param link
#   Whether to run `gresgen link`, and enable the unit that runs it before slurmd.
#   Stable names need it, and it makes `gresgen task-prolog` quick.
# @param service The service to restart, which is declared elsewhere.
# @param controller_command
#   Restarts slurmctld while slurmd is stopped, such as ['systemctl', 'restart', 'slurmctld'].
#   Without it only slurmd is restarted, and `gresgen verify` fails the run if that was not enough.
# @param pending
#   This file exists from a change until the restart, so that a restart which a
#   failed check held back happens in a later run.
class gresgen (
  String[1]                         $output             = '/etc/slurm/gres.conf',
  Array[String]                     $args               = [],
  Array[String]                     $check_args         = [],
  Array[String]                     $source_args        = [],
  Boolean                           $create_devices     = false,
  Optional[Enum['minor', 'stable']] $device_names       = undef,
  Optional[Boolean]                 $keep_nvml          = undef,
  Boolean                           $link               = $device_names == 'stable',
  String[1]                         $service            = 'slurmd',
  Array[String]                     $controller_command = [],
  String[1]                         $pending            = '/run/gresgen.pending',
) {
  $names = $device_names ? { undef => [], default => ["--device-names=${device_names}"] }
  $nvml = $keep_nvml ? { undef => [], default => ["--keep-nvml=${keep_nvml}"] }
  $write = ['gresgen', '--output', $output] + $source_args + $names + $nvml + $args
  $check = ['gresgen', 'check', '--gres-conf', $output] + $source_args + $check_args
  $create = $create_devices ? { true => ['--create-devices'], false => [] }

  Exec { path => ['/usr/local/bin', '/usr/bin', '/bin', '/usr/local/sbin', '/usr/sbin', '/sbin'] }

  $script = '/usr/local/sbin/gresgen-hold-node'
  $hold = [$script, $pending, $controller_command.empty ? { true => 'slurmd', false => 'controller' }]
  $is_pending = ['test', '-e', $pending]
  $is_deferred = ['test', '-e', "${pending}.deferred"]

  file { $script:
    content => file('gresgen/hold-node'),
    mode    => '0755',
  }
  # --diff also fails on a broken driver. The command then runs, and says why.
  -> exec { 'gresgen write':
    command   => $hold + ['write'] + $write + $create,
    unless    => [$write + ['--diff']],
    logoutput => true,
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
  -> exec { 'gresgen hold the node':
    command   => $hold + ['take'],
    onlyif    => [$is_pending],
    logoutput => true,
  }
  -> exec { 'gresgen release the change':
    command => ['rm', $pending],
    onlyif  => [$is_pending],
    unless  => [$is_deferred],
  }
  ~> Service[$service]

  # The controller keeps the GPU types of the first slurmd that registers after it starts.
  unless $controller_command.empty {
    Exec['gresgen hold the node']
    -> exec { 'gresgen stop slurmd':
      command => ['systemctl', 'stop', $service],
      onlyif  => [$is_pending],
      unless  => [$is_deferred],
    }
    ~> exec { 'gresgen restart the controller':
      command     => $controller_command,
      refreshonly => true,
    }
    -> Exec['gresgen release the change']
  }

  # A node that has failed the test stays held, and is tested again in the next run.
  exec { 'gresgen verify':
    command => $hold + ['verify', '--gres-conf', $output] + $source_args,
    onlyif  => [['test', '-e', '/var/lib/gresgen/node-held']],
    unless  => [$is_pending],
    require => [Service[$service], Exec['gresgen release the change']],
  }

  if $link {
    # The check finds links that are missing or stale. slurmd follows them only when it starts.
    exec { 'gresgen link':
      command => ['gresgen', 'link'] + $source_args + $create,
      unless  => [$check],
      require => Exec['gresgen write'],
      notify  => Exec['gresgen note the change'],
    }
    exec { 'gresgen enable the link unit':
      command => ['systemctl', 'enable', 'gresgen-link.service'],
      unless  => [['systemctl', 'is-enabled', 'gresgen-link.service']],
      before  => Exec['gresgen write'],
    }
  }
}
