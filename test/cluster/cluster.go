package cluster

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

var (
	//go:embed systemctl.sh
	systemctlScript string
	//go:embed ssh.sh
	sshScript string
)

// Cluster is a controller and its nodes. Each is a machine with its own files and its own
// network namespace, and a bridge joins them. Its pdsh is real. So are ssh and systemctl, if BootHosts has made it.
type Cluster struct {
	// Machine is the controller, whose host is called head.
	*Machine
	Nodes map[string]*Machine
	// IsConfigless says that the nodes have no files of their own.
	IsConfigless bool
	// names are the nodes' in the order in which they came.
	names []string
}

const headAddress = "10.0.0.1"

func nodeAddress(index int) string { return fmt.Sprint("10.0.1.", index+1) }

// WithoutGPUs returns the hardware of a controller.
func WithoutGPUs(host string) *sim.Node {
	node := sim.Load("cloud-t4")
	node.Host = host
	node.GPUs = nil
	return node
}

// BootCluster makes a controller and some nodes, which last until the end of the test.
func BootCluster(t testing.TB, slurm Slurm, nodes ...*sim.Node) *Cluster {
	t.Helper()
	c := &Cluster{Machine: Boot(t, slurm, WithoutGPUs("head")), Nodes: map[string]*Machine{}}
	c.UseStandIns()
	c.Run("sh", "-ec", "ip link add name cluster type bridge; ip address add $0/16 dev cluster; ip link set cluster up", headAddress)
	for _, node := range nodes {
		c.Add(node)
	}
	return c
}

// UseStandIns installs ssh and systemctl, and lets the machine reach itself.
func (m *Machine) UseStandIns() {
	m.t.Helper()
	const install = `cd /usr/local/bin; printf %s "$1" >ssh; printf %s "$2" >systemctl; chmod +x ssh systemctl
		mkdir -p /mnt/hosts; echo 1 >"/mnt/hosts/$3"`
	m.Run("sh", "-ec", install, "sh", sshScript, systemctlScript, m.Node.Host)
}

// Add boots one more node. Its slurmd is not started.
func (c *Cluster) Add(node *sim.Node) *Machine {
	c.t.Helper()
	if c.power != nil {
		c.Nodes[node.Host] = c.addBooting(node)
		c.names = append(c.names, node.Host)
		return c.Nodes[node.Host]
	}
	m := boot(c.t, c.Slurm, node, c.Machine)
	m.UseStandIns()
	const plugIn = `ip link add name "port$0" type veth peer name eth0 netns "$0"; ip link set "port$0" master cluster up`
	c.Run("sh", "-ec", plugIn, strconv.Itoa(m.innerPID))
	m.Run("sh", "-ec", "ip address add $0/16 dev eth0; ip link set eth0 up", nodeAddress(len(c.names)))
	c.Nodes[node.Host] = m
	c.names = append(c.names, node.Host)
	c.SetReachable(node.Host, true)
	return m
}

// SetReachable says whether ssh can reach a node.
func (c *Cluster) SetReachable(name string, isReachable bool) {
	c.t.Helper()
	path := filepath.Join(c.Dir, "hosts", name)
	if isReachable {
		expect.NoError(c.t, os.WriteFile(path, []byte(strconv.Itoa(c.Nodes[name].innerPID)), 0o644))
	} else {
		expect.NoError(c.t, os.Remove(path))
	}
}

// Configure writes the controller's files, and gives each node a copy unless the cluster is configless.
func (c *Cluster) Configure(lines, gresConf string) {
	c.t.Helper()
	if c.IsConfigless {
		lines += "\nSlurmctldParameters=enable_configless"
	}
	c.Machine.Configure(lines, gresConf)
	c.Introduce()
	c.CopyFiles(c.names...)
}

// Introduce tells every machine the others' addresses, and a configless slurmd its controller.
func (c *Cluster) Introduce() {
	c.t.Helper()
	hosts := "127.0.0.1 localhost\n" + headAddress + " head\n"
	for i, name := range c.names {
		hosts += nodeAddress(i) + " " + name + "\n"
	}
	for _, m := range append(slices.Collect(maps.Values(c.Nodes)), c.Machine) {
		m.Run("sh", "-c", `printf %s "$1" >/etc/hosts`, "sh", hosts)
		if c.IsConfigless && c.power != nil {
			m.Run("sh", "-c", `echo 'SLURMD_OPTIONS="--conf-server head"' >/etc/default/slurmd`)
		} else if c.IsConfigless {
			expect.NoError(c.t, os.WriteFile(filepath.Join(m.Dir, "slurmd.options"), []byte("--conf-server head"), 0o644))
		}
	}
}

// CopyFiles gives some nodes the controller's files, unless the cluster is configless.
func (c *Cluster) CopyFiles(names ...string) {
	c.t.Helper()
	entries, err := os.ReadDir(filepath.Join(c.Dir, "etc"))
	expect.NoError(c.t, err)
	for _, name := range names {
		for _, entry := range entries {
			isConf := strings.HasSuffix(entry.Name(), ".conf")
			if entry.Type().IsRegular() && (!c.IsConfigless || !isConf) {
				c.Nodes[name].Write(entry.Name(), c.Read("etc/"+entry.Name()))
			}
		}
	}
}

// Restart stops slurmd on some nodes, restarts the controller, starts them again, and waits until they are idle.
func (c *Cluster) Restart(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.Nodes[name].Run("systemctl", "stop", "slurmd")
	}
	c.RestartController()
	for _, name := range names {
		c.Nodes[name].Run("systemctl", "start", "slurmd")
	}
	c.WaitUntilIdle(names...)
}

// StartAtBoot is Restart for hosts that really boot. It also enables the daemons.
func (c *Cluster) StartAtBoot(names ...string) {
	c.t.Helper()
	c.Run("systemctl", "enable", "--now", "slurmctld")
	for _, name := range names {
		c.Nodes[name].Run("systemctl", "enable", "--now", "slurmd")
	}
	c.WaitUntilIdle(names...)
}

// RestartController keeps its saved state, and waits until it answers.
func (m *Machine) RestartController() {
	m.t.Helper()
	m.Run("systemctl", "restart", "slurmctld")
	m.Eventually("slurmctld", func() bool { return m.listens(slurmctldPort) })
}

// WaitUntilIdle waits until some nodes have registered, and have neither a job nor a drain.
func (m *Machine) WaitUntilIdle(names ...string) {
	m.t.Helper()
	m.Eventually(fmt.Sprint(names, " to be idle"), func() bool {
		shown := m.Try("scontrol", "--oneliner", "show", "node", strings.Join(names, ",")).Stdout
		return len(idleState.FindAllString(shown, -1)) == len(names) && !strings.Contains(shown, "SlurmdStartTime=None")
	})
}

var idleState = regexp.MustCompile(` State=IDLE(\+MAINTENANCE|\+RESERVED|\+CLOUD)* `)
