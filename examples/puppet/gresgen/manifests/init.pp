# @summary Writes this node's gres.conf, checks it, and only then puts it into effect and verifies it.
#
# A node that has jobs is left as it is, for a later run. A change that needs
# a restart of the controller fails the run, and gresgen names the roll-out that makes it.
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
# @param pending
#   This file exists from a change until the restart, so that a restart which a
#   failed check held back happens in a later run.
class gresgen (
  String[1]                         $output         = '/etc/slurm/gres.conf',
  Array[String]                     $args           = [],
  Array[String]                     $check_args     = [],
  Array[String]                     $source_args    = [],
  Boolean                           $create_devices = false,
  Optional[Enum['minor', 'stable']] $device_names   = undef,
  Optional[Boolean]                 $keep_nvml      = undef,
  Boolean                           $link           = $device_names == 'stable',
  String[1]                         $service        = 'slurmd',
  String[1]                         $pending        = '/run/gresgen.pending',
) {
  $names = $device_names ? { undef => [], default => ["--device-names=${device_names}"] }
  $nvml = $keep_nvml ? { undef => [], default => ["--keep-nvml=${keep_nvml}"] }
  $write = ['gresgen', '--output', $output] + $source_args + $names + $nvml + $args
  $check = ['gresgen', 'check', '--gres-conf', $output] + $source_args + $check_args
  $create = $create_devices ? { true => ['--create-devices'], false => [] }

  $is_pending = ['test', '-e', $pending]
  $is_free = $write + ['--in-service', '--diff']

  Exec { path => "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:${facts['path']}" }

  # --diff also fails on a broken driver. The command then runs, and says why.
  exec { 'gresgen write':
    command   => $write + ['--in-service'] + $create,
    unless    => [$write + ['--diff']],
    returns   => [0, 1],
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
  # A condition cannot fail the run, so this does where Slurm cannot be asked.
  -> exec { 'gresgen ask Slurm':
    command => $is_free,
    onlyif  => [$is_pending],
    returns => [0, 1],
  }
  -> exec { 'gresgen release the change':
    command => ['true'],
    onlyif  => [$is_pending, $is_free],
  }
  ~> Service[$service]

  # Exit status 2 says that nothing could be tested, as when there is no controller yet.
  # After any other failure the change stays pending, so the next run tests it again.
  $verify = ['gresgen', 'verify', '--gres-conf', $output] + $source_args
  exec { 'gresgen verify':
    command     => ['sh', '-c', '{ "$@" || [ $? = 2 ]; } && rm "$0"', $pending] + $verify,
    refreshonly => true,
    subscribe   => Exec['gresgen release the change'],
    require     => Service[$service],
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
