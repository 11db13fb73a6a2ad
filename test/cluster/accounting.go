package cluster

const slurmdbdPort = 6819

const slurmdbdConf = `DbdHost=localhost
SlurmUser=root
PidFile=/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
`

// AccountingConf is what slurm.conf needs to record the GPU use of jobs each second.
const AccountingConf = `AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
`

// StartAccounting starts MariaDB and slurmdbd, which run until the machine ends.
// The machine must be in the chroot that scripts/accounting-chroot made.
func (m *Machine) StartAccounting() {
	m.t.Helper()
	m.Run("mkdir", "/run/mysqld", "/tmp/database")
	// slurmdbd keeps associations through stored procedures, which need the system tables.
	m.Run("mariadb-install-db", "--no-defaults", "--user=root", "--datadir=/tmp/database", "--skip-test-db")
	m.launch("mariadb", "mariadbd", "--no-defaults", "--user=root", "--datadir=/tmp/database",
		"--bind-address=127.0.0.1", "--skip-grant-tables", "--innodb-log-file-size=16M")
	m.Eventually("MariaDB", func() bool { return m.Try("mariadb-admin", "ping").Status == 0 })

	m.Write("slurmdbd.conf", slurmdbdConf)
	m.Run("chmod", "600", "/etc/slurm/slurmdbd.conf")
	m.launch("slurmdbd", "env", "LD_LIBRARY_PATH=/opt/debian12", "slurmdbd", "-D")
	m.Eventually("slurmdbd", func() bool { return m.listens(slurmdbdPort) })
}
